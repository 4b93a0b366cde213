"""`tensor check`, on the strict driver with defects in its compiler."""

import os
import re
import signal
import subprocess

import pytest
from binding import BUILD
from declarations import declared_ops

STRICT = {"OPENCL_DYLIB_PATH": str(BUILD / "tests/libstrict.so"), "TENSOR_DEVICE": "strict"}
NOTHING_RUNS = "mali,dry=1,alone=1"
# The strict driver refuses a wait that would never end, but not a long one.
HANGS = {"profile": f"{NOTHING_RUNS},hang=1", "TENSOR_DEVICE_TIMEOUT_MS": "600000"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def redefine(function, body):
    """PoCL's own stays at hand, with `_cl_` before its name."""
    return f"#undef {function}\n#define {function}(x) {body}"


def start(*arguments, profile="intel", defect="", **environment):
    environment = os.environ | STRICT | {"STRICT_PROFILE": profile, "STRICT_DEFECT": defect} | environment
    command = [BUILD / "tensor", "check", *arguments]
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def report():
    with open("tensor-check.txt") as file:
        return file.read()


def check(*arguments, status, **settings):
    process = start(*arguments, **settings)
    output, errors = process.communicate()
    assert process.returncode == status, output + errors
    return output + errors


def test_every_op_has_a_case():
    assert set(check("--list", status=0).split()) == declared_ops() | {"transfers", "speed"}


def test_every_case_is_valid_and_none_passes_where_nothing_is_computed():
    check("--thorough", *declared_ops(), profile=NOTHING_RUNS, status=1)
    lines = re.findall(r"^\S.*; \w+, .*: .*", report(), re.MULTILINE)
    assert len(lines) > 1000 and [line for line in lines if not line.endswith("FAILED: wrong results")] == []


def test_a_sound_driver_passes():
    output = check("atan", "rms_norm", "transfers", status=0)
    assert "3 passed and 0 failed" in output and "4 of 4: rms_norm" in output
    for fact in (
        "library: libtensor 0.",
        "driver_version: ",
        "cl_khr_byte_addressable_store",
        "max_work_group: 256",
    ):
        assert fact in report()


def test_the_speed_is_measured():
    check("speed", profile="mali,memory_bytes=0x4000000", status=0)
    for figure in (
        r"wait: \d+ µs",
        r"memory: [\d.]+ GB/s",
        r"adds in f32: [\d.]+ GFLOP/s",
        r"matmul in f32: [\d.]+ GFLOP/s",
    ):
        assert re.search(figure, report())


def test_a_function_that_errs_by_a_hundred_thousandth_is_named_among_its_neighbours():
    output = check("asin", "atan", "sinh", defect=redefine("atan", "(_cl_atan(x) * 1.00001f)"), status=1)
    assert re.findall(r"^    (\w+): \d+ of 757 elements are wrong", report(), re.MULTILINE) == ["atan"] * 2
    # The first input that is not 0 is 0.5.
    assert re.search(
        r"The first, \[1, 42\] of f32 \[3, 757\], is 0\.46365\d* and should be 0\.463647", output
    )


def test_a_barrier_that_does_nothing_is_caught():
    check("rms_norm", "--in-process", defect=redefine("barrier", ""), status=1)
    assert "rms_norm; f32, recorded: FAILED: wrong results" in report()


def test_a_refused_kernel_leaves_its_whole_log_and_hides_no_other_op():
    check("asin", "atan", defect=redefine("atan", "(first_unknown + second_unknown)"), status=1)
    assert "identifier 'second_unknown'" in report()
    assert "\nasin; f32, eager: ok" in report() and "\natan; f32, eager: FAILED" in report()


def test_a_kernel_that_gave_way_is_reported():
    output = check("rms_norm", defect=redefine("barrier", "unknown"), status=0)
    assert "another ran instead" in output and "identifier 'unknown'" in report()


def test_the_check_outlives_a_crash():
    check("atan", "rms_norm", defect=redefine("atan", "(x + *(volatile global float *)8)"), status=1)
    assert re.search(
        r"atan; f32, recorded: FAILED: it crashed with signal.*rms_norm; f32, recorded: ok",
        report(),
        re.DOTALL,
    )


def test_the_check_outlives_a_hang():
    check("--timeout", "2", "atan", "rms_norm", status=1, **HANGS)
    assert report().count("recorded: FAILED: it hung") == 2


def test_a_check_that_is_killed_has_named_its_last_case():
    process = start("--in-process", "atan", **HANGS)
    assert any(line.startswith("2 of 2") for line in process.stderr)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert "max_work_group" in report() and report().endswith("\natan; f32, recorded: ")


def test_what_keeps_it_from_running_is_said():
    assert "there is no op 'tangent'" in check("tangent", status=2)
    assert "missing/report.txt" in check("--report", "missing/report.txt", status=2)
    assert "no OpenCL device matches" in check(TENSOR_DEVICE="none such", status=2)
    assert "no OpenCL device matches" in report()
