"""The ops with GEMM microkernels, at each instruction set that this processor has."""

import os
import re
import subprocess

import harness
import numpy as np
import pytest
from binding import BUILD, NEW, Context, TensorError
from cases import cases_of

VARIABLE = "TENSOR_INSTRUCTION_SET"
TYPES = {
    "matmul": ("f32", "f16", "q8_0", "i8", "u8", "i32"),
    "conv2d": ("f32", "i8", "u8", "i32"),
    "conv_transpose2d": ("f32",),
    "attention": ("f32",),
    "quantized_matmul": ("i8", "u8"),
    "quantized_conv2d": ("i8", "u8"),
    "quantized_conv_transpose2d": ("i8",),
}


def list_devices(instruction_set):
    environment = os.environ | {VARIABLE: instruction_set, "OPENCL_DYLIB_PATH": "no-such-driver.so"}
    command = [BUILD / "tensor", "devices"]
    return subprocess.run(command, check=False, capture_output=True, text=True, env=environment)


@pytest.fixture(scope="module")
def hosts():
    """A context for each instruction set, the best first."""
    opened = {}
    with pytest.MonkeyPatch.context() as patch:
        for name in re.findall(r"\(it has (.*)\)", list_devices("").stdout)[0].split(", "):
            patch.setenv(VARIABLE, name)
            opened[name] = Context()
    yield opened
    for cx in opened.values():
        cx.destroy()


@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for name in TYPES for dtype in TYPES[name]])
def test_op(hosts, name, dtype):
    for case in cases_of(name, dtype):
        for instruction_set, cx in hosts.items():
            try:
                harness.run(cx, name, case, ["packed"], None)
                harness.run(cx, name, case, ["channels_last"], "constant")
            except AssertionError as error:
                pytest.fail(f"{instruction_set}: {harness.describe(list(case.args))}: {error}")


def test_the_variable_reaches_the_kernels(hosts):
    """Vectors add in another order than a plain loop does, and so round differently."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((64, 1000), np.float32), rng.standard_normal(1000, np.float32)
    results = {cx.numpy(cx.matmul(NEW, cx.tensor(a), cx.tensor(b))).tobytes() for cx in hosts.values()}
    assert len(results) >= min(len(hosts), 2)


def test_the_command_shows_the_one_in_use(hosts):
    assert list(hosts)[-1] == "portable"
    assert f"instruction set {next(iter(hosts))} (" in list_devices("").stdout
    for name in hosts:
        assert f"instruction set {name} (" in list_devices(name).stdout


@pytest.mark.parametrize("wrong", ["sse9", "AVX2", "emulated", "x" * 300])
def test_a_wrong_name_is_refused(hosts, monkeypatch, wrong):
    result = list_devices(wrong)
    assert result.returncode == 1
    assert VARIABLE in result.stderr and ", ".join(hosts) in result.stderr
    monkeypatch.setenv(VARIABLE, wrong)
    with pytest.raises(TensorError) as refusal:
        Context()
    assert refusal.value.status == "argument"
