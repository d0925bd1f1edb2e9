"""Matrix products beside cuBLAS, cuBLASLt and Triton: `python -m benchmarks.matrix`."""
