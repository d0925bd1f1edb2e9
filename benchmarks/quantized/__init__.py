"""Linear layers with quantized weights: `python -m benchmarks.quantized`."""
