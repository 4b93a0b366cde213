"""The quick part of `make edge-report`: the listings are read rightly, and a few kernels stay good."""

import subprocess
import sys
from pathlib import Path

import edge_report
import pytest
import tables
import workloads
from capture import Capture
from gpus import GPUS
from packages import Failure

# For time, Mali's compiler under QEMU gets only the kernels that do the arithmetic.
KERNELS = {"g52": "gemm|matvec", "g610": "gemm|matvec", "a660": "", "a660-local": "", "a750": "", "xe": ""}
LEAST_GEMM_SHARE = {"g52": 0.5, "g610": 0.5, "a660": 0.6, "a660-local": 0.6, "a750": 0.6, "xe": 0.3}


@pytest.fixture(scope="module", params=KERNELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def compiler(name):
    compiler = GPUS[name].compiler()
    yield compiler
    compiler.close()


def launched(title, name, compiler, options=()):
    kernels = Capture(GPUS[name], compiler, KERNELS[name]).run(
        workloads.commands(title, list(options))[title]
    )
    print(tables.kernel_table(kernels))
    assert kernels and not [kernel.failure for kernel in kernels if kernel.failure]
    assert not [kernel.name for kernel in kernels if kernel.figures.spills]
    return kernels


def test_known_kernels_get_their_counts(name, compiler):
    path = Path(__file__).with_name("known.cl")
    found = {k.entry: k.figures for k in edge_report.kernels_of_file(path, "-w", GPUS[name], compiler)}
    floats, halves = (found[entry].loops[0] for entry in ("sixteen_floats", "sixteen_halves"))
    # A Mali takes two halves at once. Intel takes two instructions for 32 work-items.
    assert (floats.f32, floats.f16) == (32 if found["sixteen_floats"].occupancy == "SIMD32" else 16, 0)
    assert (halves.f32, halves.f16) == (0, {"g52": 8, "g610": 8, "xe": 32}.get(name, 16))
    assert [loop.f32 in (16, 32) for loop in found["sum_and_finish"].loops] == [True]
    assert floats.loads > 0 and 0.1 < floats.share < 1
    assert [entry for entry, figures in found.items() if figures.spills] == ["private_table"]


def test_a_convolution_is_mostly_arithmetic(name, compiler):
    assert min(tables.gemm_shares(launched(workloads.CONVOLUTION, name, compiler))) >= LEAST_GEMM_SHARE[name]


def test_at_f16_precision_it_multiplies_in_f16(name, compiler):
    kernels = launched(workloads.CONVOLUTION, name, compiler, ["--precision", "f16"])
    assert [
        k.figures.loops for k in kernels if k.entry == "gemm" and any(loop.f16 for loop in k.figures.loops)
    ]


def test_a_matrix_vector_product_fills_the_device(name, compiler):
    kernels = launched(workloads.MATVEC, name, compiler)
    assert max(items for kernel in kernels for items, _ in kernel.launches) >= 4096


@pytest.mark.parametrize("gpu", GPUS)
def test_a_listing_of_another_form_is_refused(gpu):
    with pytest.raises(Failure, match="listing has changed"):
        GPUS[gpu].read("shader: 12 instructions\n")


def test_a_file_that_does_not_build_fails_the_report(tmp_path):
    (path := tmp_path / "wrong.cl").write_text("kernel void wrong(global int *x) { *x = undeclared; }")
    command = [sys.executable, edge_report.__file__, "--gpus", "a660,xe", path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and result.stdout.count("undeclared identifier") >= 2


def test_publishing_an_empty_table_leaves_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(edge_report, "PAGE", page := tmp_path / "page.md")
    rest = "<!-- end -->\nText.\n<!-- second -->\n<!-- end -->\n"
    page.write_text(f"<!-- first -->\n{rest}")
    edge_report.publish("first", "figures")
    assert page.read_text() == f"<!-- first -->\nfigures\n{rest}"
