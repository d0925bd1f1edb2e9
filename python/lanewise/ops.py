"""Ready kernels. Each is a plain definition with the default schedule, built at its first use."""

from lanewise._ops import dequantize, linear, matmul, quantize

__all__ = ["dequantize", "linear", "matmul", "quantize"]
