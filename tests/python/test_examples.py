"""The small examples print what they should, and tensor.hpp wraps all of tensor.h."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("LIBTENSOR_BUILD", ROOT / "build"))


def run(name, device, *arguments):
    hidden = {"OPENCL_DYLIB_PATH": str(BUILD / "no-such-library.so")} if device == "host" else {}
    return subprocess.run(
        [BUILD / name, *arguments], env=os.environ | hidden, check=False, capture_output=True, text=True
    )


def test_first_multiplies_a_matrix_by_its_transpose(device):
    done, a = run("first", device), np.arange(1, 7).reshape(2, 3)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == (a @ a.T).tolist()


def collatz_steps(n):
    return 0 if n == 1 else 1 + collatz_steps(3 * n + 1 if n % 2 else n // 2)


def test_kernel_counts_steps_or_says_that_it_needs_opencl(device):
    done = run("kernel", device)
    if device == "host":
        assert done.returncode == 1 and "no-such-library.so" in done.stderr
        return
    assert done.returncode == 0, done.stderr
    for line, first in zip(done.stdout.splitlines(), [1, 21], strict=True):
        steps = [collatz_steps(n) for n in range(first, first + 12, 2)]
        assert [int(number) for number in re.findall(r"\d+", line)] == [first, *steps, max(steps)]


def test_camera_tracks_the_square(device, tmp_path):
    done = run("camera", device, tmp_path / "trace.json")
    assert done.returncode == 0, done.stderr
    assert ("device: host" in done.stderr) == (device == "host")
    expected = [f"frame {n}: red at ({131.5 + 200 * n}, {931.5 - 100 * n})" for n in range(8)]
    assert done.stdout.splitlines() == expected
    assert json.loads((tmp_path / "trace.json").read_text())


def test_every_c_function_has_a_cxx_wrapper():
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-E", "-P", ROOT / "include/tensor.hpp"]
    source = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    declarations, wrappers = source.split("namespace tensor", 1)
    functions = set(re.findall(r"\b(tensor_\w+)\(", declarations))
    # A firmware defines the port hooks, and the library calls them.
    callable_ones = {name for name in functions if not name.startswith("tensor_port_")}
    assert len(callable_ones) > 150
    assert sorted(callable_ones - set(re.findall(r"\btensor_\w+", wrappers))) == []


@pytest.mark.parametrize(("language", "compiler", "header"), [("c", "cc", "h"), ("cpp", "c++", "hpp")])
def test_the_guide_prints_what_it_says(language, compiler, header, tmp_path):
    body = "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL))
    status = "tensor_error(cx)" if language == "c" else "cx.error()"
    source, program = tmp_path / f"guide.{language}", tmp_path / "guide"
    source.write_text(
        f"#include <stdio.h>\n#include <tensor.{header}>\nint main() {{\n{body}return {status};}}"
    )
    flags = ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", f"-Wl,-rpath,{BUILD}"]
    subprocess.run([compiler, *flags, source, BUILD / "libtensor.so", "-o", program], check=True)
    printed = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    assert printed and printed.splitlines() == re.findall(r"// prints: (.*)", body)
