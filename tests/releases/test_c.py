"""A release's C and C++ programs, built by its Makefile with its headers, and linked with today's archives."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
from release import M4, ROOT, run
from safetensors.numpy import load_file

MODELS = Path(os.environ["LIBTENSOR_MODELS"])
IMAGENET_CATS = range(281, 286)


def pytest_of(release, path, *names):
    """Runs some of the release's Python tests, on the programs that have been built."""
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", *(f"{path}::{name}" for name in names)]
    run(*command, cwd=release.root, LIBTENSOR_BUILD=release.build)


def test_c_and_cxx_tests(release):
    for source in release.files("tests/c/*.c", "tests/c/*.cpp"):
        devices = [name for name in ["host", "opencl"] if name not in release.parts_left_out(source)]
        release.make(f"test-c-{source.stem}", f"DEVICES={' '.join(devices)}")


def test_the_tutorial_and_the_readme(release):
    release.make("test-tutorial")


def test_cxx_compiles_with_todays_headers(release):
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only", f"-I{ROOT}/include"]
    run(
        os.environ.get("CXX", "c++"),
        *flags,
        *release.files("c-examples/*.cpp", "tests/c/*.cpp"),
        cwd=release.root,
    )


def example(release, name, *arguments, **variables):
    release.make(f"build/{name}")
    return run(release.build / name, *arguments, cwd=release.root, **variables).splitlines()


def test_the_small_examples(release):
    a = np.arange(1, 7).reshape(2, 3)
    assert json.loads("".join(example(release, "first"))) == (a @ a.T).tolist()

    def collatz_steps(n):
        return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)

    for line, first in zip(example(release, "kernel"), [1, 21], strict=True):
        steps = [collatz_steps(n) for n in range(first, first + 12, 2)]
        assert list(map(int, re.findall(r"\d+", line))) == [first, *steps, max(steps)]

    places = [f"frame {n}: red at ({131.5 + 200 * n}, {931.5 - 100 * n})" for n in range(8)]
    assert example(release, "camera", OPENCL_DYLIB_PATH="no-such-library.so") == places


def test_the_classifier_sees_a_cat(release):
    files = [MODELS / "resnet18.a1_in1k-model.safetensors", "c-examples/data/chelsea.png"]
    lines = example(release, "classify", "--device", "host", "--top", 3, *files)
    assert [int(line.split("\t")[0]) in IMAGENET_CATS for line in lines] == [True] * 3, lines


def test_the_converter(release, tmp_path):
    source, name = release.root / "c-examples/firmware/digits.safetensors", "hidden.weight"
    example(release, "convert", "--name", name, "--dtype", "f16", source, tmp_path / "out.npy")
    expected = load_file(source)[name].astype(np.float16)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected, strict=True)


def test_firmware_on_the_cortex_m4(release):
    programs = [source.stem for source in release.files("tests/firmware/*.c")] + ["digits"]
    programs = ["defmt/log" if name == "log" else name for name in programs]
    release.make(*(f"build/{M4}/{name}.out" for name in programs))

    log = release.build / M4 / "defmt/log"
    decoded = run(os.environ["DEFMT_DECODE"], log.with_suffix(".elf"), log.with_suffix(".out"))
    log.with_suffix(".txt").write_text(decoded)
    pytest_of(
        release,
        "tests/firmware/test_firmware.py",
        f"test_digits_agree_with_numpy[{M4}]",
        f"test_conformance_vectors_pass[{M4}]",
        "test_defmt_frames_decode",
    )
