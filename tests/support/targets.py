"""The ways of running a kernel, behind one interface."""

import copy

import numpy as np

import lanewise as lw

PORTABLE_TARGETS = ["vulkan", "vulkan:baseline", "webgpu", "webgpu:baseline"]
SOFTWARE_TARGETS = ["reference", "cuda:sm_75", "cuda:sm_90a", *PORTABLE_TARGETS]
GPU_TARGETS = ["cuda", *PORTABLE_TARGETS]

# Calls on more elements than this are not repeated in the interpreter, which is slow.
SIMULATED_ELEMENTS = 1 << 13


class Target:
    """One way of running.

    name       what `lw.build` is given, such as "webgpu:baseline"
    kind       "reference", "cuda", "vulkan" or "webgpu"
    baseline   whether it has no optional feature
    simulated  whether calls go to `kernel.simulate`: CUDA with no GPU
    device     where its arrays live: `kind`, or "reference" if simulated
    for_ops    the target for `lw.quantized` and `lw.ops`: `name`, or "reference" if simulated
    """

    def __init__(self, name, code_checks, on_gpu):
        self.name = name
        self.kind = name.partition(":")[0]
        self.baseline = name.endswith(":baseline")
        self.simulated = self.kind == "cuda" and not on_gpu
        self.device = "reference" if self.simulated else self.kind
        self.for_ops = "reference" if self.simulated else name
        self._code_checks = code_checks
        self._also_simulate = self.kind in ("vulkan", "webgpu") and not on_gpu

    def __repr__(self):
        return self.name

    def build(self, what, arguments, *, also_simulate=True, choices=None, **adjustments):
        """`lw.build` for this target, with its code handed to the outside compilers.

        `adjustments` are `lw.Target`'s: enable, disable and limits. Small calls on a software
        device are repeated by `simulate` to find races and stray accesses; a test that indexes
        out of bounds on purpose passes `also_simulate=False`.
        """
        target = lw.Target(self.name, **adjustments) if adjustments else self.name
        kernel = lw.build(what, arguments, target=target, choices=choices)
        self._code_checks.check(self.kind, kernel)
        return CheckedKernel(kernel, self.simulated, self._also_simulate and also_simulate)


class CheckedKernel:
    """A kernel whose calls run the way that its `Target` says. `.kernel` is the plain one."""

    def __init__(self, kernel, simulated, also_simulate):
        self.kernel = kernel
        self._simulated = simulated
        self._also_simulate = also_simulate

    def __getattr__(self, name):
        return getattr(self.kernel, name)

    def __call__(self, *arguments):
        if self._simulated:
            return self.kernel.simulate(*arguments)
        if not (self._also_simulate and are_small(arguments)):
            return self.kernel(*arguments)
        untouched = copy.deepcopy(arguments)
        result = self.kernel(*arguments)
        if result is None or are_small(result if isinstance(result, tuple) else [result]):
            self.kernel.simulate(*untouched)
        return result


def are_small(values):
    on_host = all(isinstance(value, np.ndarray | np.generic | int | float) for value in values)
    return on_host and sum(np.size(value) for value in values) <= SIMULATED_ELEMENTS
