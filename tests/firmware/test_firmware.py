"""Checks the archives, and what the programs printed under QEMU. `make test-firmware` makes both."""

import graphlib
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["LIBTENSOR_BUILD"])
M4, RISCV = "thumbv7em-none-eabihf", "riscv32imac-unknown-none-elf"
M33 = "thumbv8m.main-none-eabihf"
TARGETS = ["thumbv6m-none-eabi", M4, f"{M4}/cortex-m7", M33, f"{M33}/cortex-m33", f"{M33}/cortex-m55"]
TARGETS += ["riscv32imc-unknown-none-elf", RISCV, "riscv32imafc-unknown-none-elf"]


def tool(name, path, *flags):
    prefix = "riscv64-unknown-elf-" if "riscv32" in str(path) else "arm-none-eabi-"
    return subprocess.check_output([prefix + name, *flags, BUILD / path], text=True)


def symbols(path, *flags):
    return set(tool("nm", path, "--just-symbols", *flags).splitlines()) - {""}


@pytest.mark.parametrize("target", TARGETS)
def test_digits_agree_with_numpy(target):
    weights, samples = (
        load_file(ROOT / f"c-examples/firmware/{name}.safetensors") for name in ("digits", "samples")
    )
    hidden = np.maximum(
        samples["images"].astype(np.float64) @ weights["hidden.weight"] + weights["hidden.bias"], 0
    )
    odds = np.exp(hidden @ weights["output.weight"] + weights["output.bias"])
    chances = odds / odds.sum(axis=1, keepdims=True)

    *lines, summary = (BUILD / target / "digits.out").read_text().splitlines()
    printed = np.array([re.findall(r"\d+", line) for line in lines], int)
    np.testing.assert_array_equal(printed[:, 0], chances.argmax(axis=1))
    np.testing.assert_allclose(printed[:, 1] / 1e6, chances.max(axis=1), atol=1e-5)

    right, count, uploaded_bytes, pool_bytes = map(int, re.findall(r"\d+", summary))
    assert (right, count) == ((chances.argmax(axis=1) == samples["labels"]).sum(), len(chances))
    assert uploaded_bytes == weights["hidden.weight"].nbytes + 4 * samples["images"].size, (
        "weights go up once"
    )
    assert pool_bytes < weights["hidden.weight"].nbytes / 4, "weights are used in place"


@pytest.mark.parametrize("target", TARGETS)
def test_archives_are_sealed_and_need_only_the_port_hook(target):
    archive = f"{target}/libtensor.a"
    assert symbols(archive, "--undefined-only") <= {"tensor_port_panic"}
    hosted = subprocess.check_output(
        ["grep", "-oP", r"^[a-z].*?\b\Ktensor_\w+(?=\()", ROOT / "include/tensor.h"], text=True
    )
    declared = {name for name in hosted.split() if not name.startswith("tensor_port_")}
    assert symbols(archive, "--defined-only", "--extern-only") == declared
    assert not [name for name in symbols(archive) if "__rust_alloc" in name]


@pytest.mark.parametrize("target", TARGETS)
def test_archives_ask_nothing_of_the_linker_script_or_the_start_up_code(target):
    assert (BUILD / target / "plain.out").read_text() == (BUILD / target / "digits.out").read_text()
    listing = tool("readelf", f"{target}/libtensor.a", "--sections", "--wide")
    loaded = re.findall(r"\] (\S+) .* ([WXMSL]*A[WXMSL]*) +\d+ +\d+ +(\d+)$", listing, re.MULTILINE)
    assert len(loaded) > 1000
    for name, flags, alignment in loaded:
        assert re.match(r"\.(text|s?rodata|ARM\.exidx)\b", name), "no data to set up, and no constructors"
        assert "X" not in flags or int(alignment) >= 2, name
    assert "Unknown attributes" not in tool("readelf", f"{target}/libtensor.a", "--arch-specific")


def test_the_soft_float_abi_uses_the_fpu():
    hard, soft = (
        int(re.findall(r"measured matmul (\d+)", (BUILD / folder / "instructions.out").read_text())[0])
        for folder in (M4, "thumbv7em-none-eabi/cortex-m4")
    )
    assert soft < 1.1 * hard


@pytest.mark.parametrize("target", [M4, RISCV])
def test_conformance_vectors_pass(target):
    passed = re.search(
        r"^(\d+) vectors passed", (BUILD / target / "conformance.out").read_text(), re.MULTILINE
    )
    assert int(passed[1]) >= 100


def test_ops_that_are_not_called_cost_no_flash():
    def kernels(program):
        linked = " ".join(symbols(f"{M4}/{program}.elf", "--demangle")).lower()
        return {
            op
            for op in ["matmul", "conv", "resize", "top_k", "tanh", "safetensors"]
            if re.search(rf"::{op}(2d)?\b", linked)
        }

    assert kernels("minimal") == set()
    assert kernels("digits") == {"matmul", "safetensors"}
    assert kernels("conformance") >= {"matmul", "conv", "resize", "top_k", "tanh"}


def test_no_function_calls_itself(tmp_path):
    """Over the direct calls of the whole archive; painting covers those through pointers."""
    program, archive = tmp_path / "all.elf", BUILD / M4 / "libtensor.a"
    link = ["--whole-archive", archive, "--defsym=tensor_port_panic=0", "--entry=0", "-o", program]
    subprocess.run(["arm-none-eabi-ld", *link], check=True, capture_output=True)
    calls = {}
    for line in tool("objdump", program, "-d", "--no-show-raw-insn").splitlines():
        if start := re.match(r"0*([0-9a-f]+) <(.*)>:$", line):
            caller = f"{start[1]} <{start[2]}>"
            calls[caller] = set()
        elif branch := re.search(r"\t(b\S*)\s+([0-9a-f]+ <[^+]*>)$", line):
            is_loop = branch[1] != "bl" and branch[2] == caller
            calls[caller] |= set() if is_loop else {branch[2]}
    assert sum(map(len, calls.values())) > 1000
    graphlib.TopologicalSorter(calls).prepare()


def test_defmt_frames_decode():
    assert (BUILD / M4 / "defmt/log.txt").read_text().splitlines() == [
        "debug upload 24 bytes to device 1",
        "trace launch matmul on device 1",
        "debug download 16 bytes from device 1",
        "trace launch relu on device 0",
        "error a is ... but b is ...; the inner sizes differ",
    ]
