"""Times Lanewise beside its peers on one NVIDIA GPU, and checks every output that it times.

To time a schedule of your own beside the default one:

    from benchmarks import throughput, workloads

    work = workloads.int8_gemv(28672, 8192)
    print(throughput.measure(work, "cuda"))
    print(throughput.measure(work, "cuda", schedule=lambda inputs, outputs: ...))
"""
