"""The header against the committed ABI baseline, and that check against changes of each kind."""

import sys

import pytest
from outside import attempt, run

HEADER = """
enum tensor_color { TENSOR_RED = 1, };
#define TENSOR_LIMIT 6
typedef struct tensor_point { int x; int y; } tensor_point;
typedef struct tensor_options { unsigned size; int first; int second; } tensor_options;
int tensor_draw(const tensor_point *point, const tensor_options *options);
void tensor_clear(int all);
"""
ABI = [sys.executable, "scripts/abi.py"]


def test_the_header_keeps_the_baseline():
    run(*ABI, "include/tensor.h", "tests/packaging/abi-baseline.txt")


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("void tensor_clear", "void tensor_new(void);\nvoid tensor_clear", False),
        ("TENSOR_RED = 1,", "TENSOR_RED = 1,\n TENSOR_BLUE = 2,", False),
        ("int second;", "int second; long third;", False),
        ("int first;", "long zeroth; int first;", True),
        ("int first; int second;", "long first; int second; long third;", True),
        ("int y;", "int y; int z;", True),
        ("int all", "long all", True),
        ("void tensor_clear(int all);", "", True),
        ("TENSOR_RED = 1", "TENSOR_RED = 2", True),
        ("TENSOR_LIMIT 6", "TENSOR_LIMIT 7", True),
    ],
)
def test_the_check_tells_growth_from_a_break(tmp_path, old, new, breaks):
    header = tmp_path / "tensor.h"
    header.write_text(HEADER)
    (tmp_path / "abi").write_text(run(*ABI, header))
    header.write_text(HEADER.replace(old, new))
    result = attempt(*ABI, header, tmp_path / "abi")
    assert (result.returncode, "no longer true" in result.stdout) == (breaks, breaks), (
        result.stdout + result.stderr
    )
