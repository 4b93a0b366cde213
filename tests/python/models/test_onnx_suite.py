"""ONNX's own tests of its operators. Each gives the expected values, or is refused by name."""

import functools
import re
import warnings

import numpy as np
import onnx
import pytest
from binding import ROOT, Context, TensorError
from model import Model
from onnx.backend.test.case.node import collect_testcases
from values import NAMES

# The cases are shared among this many tests, so that several processes can run them.
PARTS = 12
# Their expected values are one generator's random numbers.
RANDOM = re.compile(r"test_bernoulli.*_expanded")
# A refusal that is not for a missing op or type, and the cases that may meet it.
REFUSED = re.compile(r"training_dropout|(bitshift_left|bitwise_not|bitcast).*64")


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes(attribute.g)


def is_ours(value):
    code = value.type.tensor_type.elem_type
    return code and onnx.helper.tensor_dtype_to_np_dtype(code) in NAMES


@functools.cache
def suite():
    """The cases of the default domain whose inputs and outputs are tensors of our types."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    return [
        case
        for case in cases
        if all(map(is_ours, [*case.model.graph.input, *case.model.graph.output]))
        and all(node.domain in ("", "ai.onnx") for node in nodes(case.model.graph))
    ]


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def compare(actual, expected, case):
    for ours, theirs in zip(actual, map(array, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
        else:
            # The expected values of 16-bit floats were rounded at every step.
            steps = {"float16": 2**-9, "bfloat16": 2**-6}.get(theirs.dtype.name, 0)
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(
                ours, theirs, max(case.rtol, steps), case.atol + max(1e-6, steps / 2) * scale
            )


def run(cx, case, records):
    """Whether the case ran. It raises if the values are wrong, or if a refusal names no op."""
    ops = {node.op_type for node in nodes(case.model.graph)}
    if any(array(x).ndim > cx.lib.constants["max_rank"] for x in case.data_sets[0][0]):
        return False
    try:
        with Model(cx, case.model) as model:
            for inputs, expected in case.data_sets:
                inputs = [array(x) for x in inputs]
                compare(model(*inputs), expected, case)
                if records:
                    compare(recorded(model, inputs) or map(array, expected), expected, case)
    except TensorError as error:
        message = str(error)
        is_missing = "the model has unsupported ops" in message and any(op in message for op in ops)
        is_too_wide = "is computed as" in message
        is_expected = REFUSED.search(case.name) and any(f"({op})" in message for op in ops)
        if error.status != "unsupported" or not (is_missing or is_too_wide or is_expected):
            raise
        return False
    return True


def recorded(model, inputs):
    """None if the model needs its inputs' values."""
    try:
        return model.recorded(*inputs)[0]
    except TensorError as error:
        if error.status != "state" or "node '" not in str(error):
            raise
        return None


def first_of_each_op(cases):
    firsts = {}
    for case in cases:
        if len(case.model.graph.node) == 1:
            firsts.setdefault(case.model.graph.node[0].op_type, case)
    return list(firsts.values())


@pytest.mark.parametrize("part", range(PARTS))
def test_no_case_gives_a_wrong_value(cx, device, effort, part):
    cases = first_of_each_op(suite()) if effort == "quick" else suite()
    failures = []
    for case in cases[part::PARTS]:
        try:
            if not RANDOM.fullmatch(case.name):
                run(cx, case, records=device == "host")
        except (AssertionError, TensorError) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def test_the_manual_has_the_count_of_cases_that_pass():
    with Context() as cx:
        passed = sum(run(cx, case, records=False) for case in suite() if not RANDOM.fullmatch(case.name))
    assert passed >= 0.75 * len(suite())
    assert f"{passed:,} of the {len(suite()):,}" in (ROOT / "docs/models.md").read_text()
