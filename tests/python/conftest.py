"""The options of the Python tests, and a context on each chosen device."""

import pytest
from binding import Context


def pytest_addoption(parser):
    parser.addoption("--device", action="append", choices=["host", "opencl"], help="default: both")
    parser.addoption(
        "--effort", choices=["quick", "standard", "full"], default="standard", help="see docs/ops.md"
    )


def pytest_configure(config):
    config.option.device = config.option.device or ["host", "opencl"]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames and not hasattr(metafunc.module, "pytest_generate_tests"):
        metafunc.parametrize("device", metafunc.config.option.device)


def pytest_collection_modifyitems(items):
    """A test of which the chosen effort has no case is not part of the run."""
    items[:] = [item for item in items if not item.name.endswith("[NOTSET]")]


@pytest.fixture(scope="session")
def contexts():
    opened = {}
    yield opened
    for context in opened.values():
        context.destroy()


@pytest.fixture
def cx(contexts, device):
    """One context serves all tests on a device, so that each kernel is built once."""
    if device not in contexts:
        contexts[device] = Context(device)
    with contexts[device].scope():
        yield contexts[device]


@pytest.fixture
def effort(request, device):
    """The host builds no kernels, so it runs everything."""
    return "full" if device == "host" else request.config.getoption("effort")
