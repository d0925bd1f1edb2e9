"""CUDA bundles: through the loader, and through the launch functions that nvcc builds."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.bundles import KERNELS, VERSION_1, blend_samples, build_all
from support.code_checks import run
from support.products import product

import lanewise as lw

INVALID_VALUE = 1


def big_product(rows, depth):
    """Large enough for the whole machinery: tensor maps, a ring, and much shared memory."""
    X, W, Y = product(rows, 2048, depth, "int8")
    return lw.build(Y, [X, W, Y], target="cuda")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    products = {"big": big_product(lw.var("m"), 1024), "deep": big_product(128, 4096)}
    lw.export(folder, build_all("cuda") | products)
    return folder


@pytest.fixture(scope="module")
def library(bundle):
    def compile_one(source):
        flags = ["-arch=" + source.suffixes[0][1:], "-Xcompiler=-fPIC"]
        run(["nvcc", *flags, "-c", source, "-o", source.with_suffix(".o")])

    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_one, bundle.glob("*.cu")))
    run(["nvcc", "-shared", *bundle.glob("*.o"), "-o", bundle / "kernels.so"])
    return ctypes.CDLL(bundle / "kernels.so")


def launch(function, *arguments):
    """Tensors go as pointers, floats as `float` and integers as `long long`."""

    def convert(value):
        if isinstance(value, torch.Tensor):
            return ctypes.c_void_p(value.data_ptr())
        return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_longlong(value)

    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    return function(*map(convert, arguments), stream)


def random_bytes(*shape):
    generator = torch.Generator("cuda").manual_seed(sum(shape))
    return torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda", generator=generator)


def test_the_loader_takes_cuda_and_the_devices_own_architecture(tmp_path):
    lw.export(tmp_path, build_all("vulkan:baseline", "cuda:sm_75", "cuda", "cuda:sm_121a"))
    for name, kernel in lw.load_all(tmp_path).items():
        assert kernel.report().startswith("target: cuda\n")
        KERNELS[name][1](kernel)


def test_the_first_releases_bundle_still_runs_on_cuda():
    for name, kernel in lw.load_all(VERSION_1, "cuda").items():
        KERNELS[name][1](kernel)


def test_a_loaded_kernel_takes_pytorchs_tensors(bundle):
    x, w = random_bytes(300, 1024), random_bytes(2048, 1024)
    assert torch.equal(lw.load(bundle, "big")(x, w), (x.double() @ w.double().T).int())


@pytest.mark.parametrize("rows", [0, 1, 300, 4099])
def test_a_launch_function_encodes_its_tensor_maps(library, rows):
    x, w = random_bytes(rows, 1024), random_bytes(2048, 1024)
    y = torch.full((rows, 2048), 7, dtype=torch.int32, device="cuda")
    assert launch(library.big_launch, x, w, y, rows) == 0
    assert torch.equal(y, (x.double() @ w.double().T).int())


def test_a_sum_that_clusters_of_blocks_share_is_launched_both_ways(bundle, library):
    x, w = random_bytes(128, 4096), random_bytes(2048, 4096)
    y = torch.full((128, 2048), 7, dtype=torch.int32, device="cuda")
    assert launch(library.deep_launch, x, w, y) == 0
    assert torch.equal(y, (x.double() @ w.double().T).int())
    assert torch.equal(y, lw.load(bundle, "deep")(x, w))


def test_a_launch_function_passes_scalars_and_refuses_what_it_cannot_run(library):
    x, y = random_bytes(1001), torch.zeros(1002, device="cuda")
    assert launch(library.scale_launch, x, 0.5, 0, y[1:], 1001) == INVALID_VALUE
    assert launch(library.scale_launch, x, 0.5, 0, y, -1) == INVALID_VALUE
    assert launch(library.tally_launch, x, y, 1001) == INVALID_VALUE
    assert not y.any()
    assert launch(library.scale_launch, x, 0.5, -3 << 32, y, 1001) == 0
    assert torch.equal(y[:-1], x * 0.5 - 3) and y[-1] == 0


def test_a_launch_function_zeroes_its_workspace_on_a_stream_and_in_a_graph(library):
    keys = random_bytes(5000).view(torch.uint8)
    totals = torch.zeros(8, dtype=torch.int32, device="cuda")
    assert launch(library.tally_launch, keys, totals, 5000) == 0
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert launch(library.tally_launch, keys, totals, 5000) == 0
    graph.replay()
    graph.replay()
    assert totals.tolist() == list(3 * np.bincount(keys.cpu().numpy() % 8))


def test_launch_functions_repack_weights_and_read_them(library):
    a, b, expected = blend_samples(96)
    a, b = (torch.from_numpy(weights.data).cuda() for weights in (a, b))
    # The scales and the codes; then an array that only has a shape, for which null will do.
    planes, no_data = [torch.empty_like(a), torch.empty_like(a)], 0
    y = torch.empty((8, 96), device="cuda")
    assert launch(library.blend_repack_a_launch, a, no_data, *planes, 96) == 0
    assert launch(library.blend_launch, *planes, b, no_data, 2.0, y, 96) == 0
    np.testing.assert_array_equal(y.cpu().numpy(), expected)
