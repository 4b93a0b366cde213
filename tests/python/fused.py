"""Runs many elementwise ops in a few kernels, and keeps each op's result apart.

The cases lie end to end in flat tensors, and a selector holds the number of each element's op. The recording is

    result = where(selector == 2, mul(a, b), where(selector == 1, sub(a, b), add(a, b)))

and so on. Each value has one reader, so the chain fuses into as few kernels as the size of an expression allows.
"""

import numpy as np
from binding import NEW
from cases import OPS, cases_of
from cases.elementwise import FUSIBLE
from efforts import is_small
from values import dtype_of, is_tensor, narrow


def chains(dtype):
    """The small cases of each elementwise op that takes `dtype`, by op: one dictionary for each result type."""
    by_result = {}
    for name in FUSIBLE:
        if dtype in OPS[name].dtypes:
            cases = list(filter(is_small, cases_of(name, dtype)))
            by_result.setdefault(dtype_of(cases[0].expected), {})[name] = cases
    return list(by_result.values())


def flat_arguments(case, dtype):
    """Each argument with one element for each of the result's, under the key of its tensor: its position and type."""
    arrays = [arg if is_tensor(arg) else narrow(arg, dtype) for arg in case.args]
    return {
        (position, array.dtype): np.broadcast_to(array, case.expected.shape).ravel()
        for position, array in enumerate(arrays)
    }


def run(cx, chain, dtype):
    """Returns the number of launches, and for each case its op's name, the case and its result."""
    count = sum(case.expected.size for cases in chain.values() for case in cases)
    selector, inputs, keys, spans, start = np.empty(count, np.uint32), {}, {}, [], 0
    for number, (name, cases) in enumerate(chain.items()):
        for case in cases:
            span, arguments = slice(start, start + case.expected.size), flat_arguments(case, dtype)
            for key, values in arguments.items():
                inputs.setdefault(key, np.zeros(count, values.dtype))[span] = values
            selector[span], keys[name], start = number, list(arguments), span.stop
            spans.append((name, case, span))
    tensors, numbers = {key: cx.tensor(values) for key, values in inputs.items()}, cx.tensor(selector)

    def build():
        for number, name in enumerate(chain):
            value = getattr(cx, name)(NEW, *(tensors[key] for key in keys[name]))
            if number == 0:
                result = value
            else:
                result = cx.where(NEW, cx.equal(NEW, numbers, number), value, result)
        return [result]

    recording, [result] = cx.record(build)
    try:
        launches = cx.query("recording_summary", "summary", recording).launches
        cx.replay(recording)
    finally:
        cx.release_recording(recording)
    flat = cx.numpy(result)
    return launches, [(name, case, flat[span].reshape(case.expected.shape)) for name, case, span in spans]
