"""The `target` fixture, which runs a kernel test on every way of running.

    def test_negation(target):
        kernel = target.build(Y, [X, Y])
        assert (kernel(x) == -x).all()

See support/targets.py for what `target` offers and what it checks besides. A test that takes
`device` gets the name of each API that has a driver.
"""

import os
import re
import tempfile
from pathlib import Path

import pytest
from support import seeded
from support.code_checks import TOOLS, CodeChecks
from support.matrix_units import Units
from support.targets import GPU_TARGETS, SOFTWARE_TARGETS, Target

VALIDATION_MESSAGE = re.compile(r"^Validation (Error|Warning).*", re.MULTILINE)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run on real GPUs, and run tests/gpu")
    parser.addoption(
        "--without",
        action="append",
        default=[],
        choices=[*TOOLS, "vulkan", "webgpu"],
        help="leave out what needs this; anything else that is missing fails its tests",
    )
    parser.addoption(
        "--target",
        action="append",
        default=[],
        help="run only the tests that take the `target` fixture, and only on this one",
    )


def left_out(config):
    """Of the outside tools, a run on GPUs can count on nvcc alone, which tests/gpu needs."""
    absent = set(TOOLS) - {"nvcc"} if config.getoption("gpu") else set()
    return absent | set(config.getoption("without"))


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*names): leave this test out with any of these")
    # Tests neither read nor fill the user's cache. Those of the cache itself switch it on.
    cache = tempfile.TemporaryDirectory(prefix="lanewise-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ.update(LANEWISE_CACHE_DIR=cache.name, LANEWISE_CACHE_MB="0")
    os.environ["LANEWISE_RECORDS_DIR"] = os.path.join(cache.name, "records")
    if "validation-layer" not in left_out(config):
        os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
        os.environ["VK_KHRONOS_VALIDATION_DUPLICATE_MESSAGE_LIMIT"] = "1000000"
        # naga gives workgroup arrays a stride. In our own SPIR-V, spirv-val checks the same rule.
        os.environ["VK_KHRONOS_VALIDATION_MESSAGE_ID_FILTER"] = "VUID-StandaloneSpirv-None-10684"


def pytest_ignore_collect(collection_path, config):
    if collection_path == Path(__file__).parent / "gpu" and not config.getoption("gpu"):
        return True
    return None


def pytest_generate_tests(metafunc):
    """Give `target` and `device` their values, unless the test parametrizes that name itself."""
    own = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    wanted = set(metafunc.fixturenames) - set(re.findall(r"\w+", str(own)))
    on_gpu, missing = metafunc.config.getoption("gpu"), left_out(metafunc.config)
    if "target" in wanted:
        names = GPU_TARGETS if on_gpu else SOFTWARE_TARGETS
        names = [name for name in names if name.partition(":")[0] not in missing]
        metafunc.parametrize("target", names, indirect=True)
    if "device" in wanted:
        # CUDA has no software driver; without a GPU, tests/cpp/runtime runs it on a mock.
        kinds = ["cuda"] * on_gpu + ["vulkan", "webgpu"]
        marked = [pytest.param(kind, marks=pytest.mark.needs(kind)) for kind in kinds]
        metafunc.parametrize("device", marked)


def pytest_collection_modifyitems(config, items):
    missing, chosen = left_out(config), config.getoption("target")

    def is_wanted(item):
        if any(missing.intersection(mark.args) for mark in item.iter_markers("needs")):
            return False
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return not chosen or parameters.get("target") in chosen

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a test during which Vulkan's validation layer, which writes to stdout, complained."""
    report = yield
    output = "".join(text for title, text in report.sections if title.endswith(report.when))
    message = VALIDATION_MESSAGE.search(output)
    if report.passed and message:
        report.outcome = "failed"
        report.longrepr = f"{item.name}: {message.group()}"
    return report


@pytest.fixture(autouse=True)
def fresh_data():
    seeded.restart()


@pytest.fixture(scope="session")
def code_checks(pytestconfig):
    checks = CodeChecks(left_out(pytestconfig))
    yield checks
    checks.close()


@pytest.fixture
def target(request, code_checks):
    yield Target(request.param, code_checks, on_gpu=request.config.getoption("gpu"))
    code_checks.flush()


@pytest.fixture
def units(target, code_checks):
    return Units(target, code_checks)
