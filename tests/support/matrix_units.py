"""Tests of CUDA's matrix units take the `units` fixture, and one of the marks here."""

import pytest

from support.products import check_product, product
from support.targets import Target

AMPERE, HOPPER = "cuda:sm_80", "cuda:sm_90a"
E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
MNEMONICS = {"mma": "mma.sync", "wgmma": "wgmma.mma_async"}

on_both = pytest.mark.parametrize("target", [AMPERE, HOPPER], indirect=True)
on_hopper = pytest.mark.parametrize("target", [HOPPER], indirect=True)


class Units:
    """Builds for an architecture, or with --gpu for the device less what that one lacks."""

    def __init__(self, target, code_checks):
        self.lacks = ["wgmma", "tma"] if target.name == AMPERE else []
        self.best = "mma" if self.lacks else "wgmma"
        self._target = target if target.simulated else Target("cuda", code_checks, on_gpu=True)

    def build(self, what, arguments, *, unit="best", disable=(), **limits):
        """Also checks that `unit`, and no other, does the work."""
        disable = [*self.lacks, *disable]
        kernel = self._target.build(what, arguments, disable=disable, limits=limits)
        used = [name for name, mnemonic in MNEMONICS.items() if mnemonic in kernel.source]
        assert used == ([] if unit is None else [self.best if unit == "best" else unit]), used
        return kernel


def check_default(units, *problem, turned="", fast=False, **options):
    A, B, Y = product(*problem, turned=turned, fast=fast)
    kernel = units.build(Y, [A, B, Y], **options)
    check_product(kernel, *problem, turned=turned)
    return kernel
