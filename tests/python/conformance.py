"""Writes the small cases of every op as C, for firmware: `python conformance.py OUT.c`."""

import math
import sys
from pathlib import Path

import numpy as np
from binding import Header
from cases import OPS, cases_of
from harness import bounds, describe, size_of, tensors_of
from values import Blocks, dtype_of, is_float, narrow

MOST_BYTES = 4096
CASES_PER_TYPE = 3


def braces(values):
    return "{" + ", ".join(map(str, values)) + "}"


def constant(value):
    return f"TENSOR_{value.upper()}" if isinstance(value, str) else str(int(value))


def c_float(value):
    return value.hex() + "f" if math.isfinite(value) else f"{'-' * (value < 0)}__builtin_inff()"


def field(value):
    if isinstance(value, tuple):
        return braces(map(field, value))
    return c_float(float(np.float32(value))) if isinstance(value, float) else constant(value)


def dims(values):
    return braces([len(values), braces(map(constant, values or [0]))])


class Writer:
    def __init__(self):
        self.header, self.lines, self.vectors = Header(), [], []

    def define(self, kind, initializer, suffix=""):
        """A constant with a new name. Constants stay off the stack, which the firmware measures."""
        name = f"c{len(self.lines)}"
        self.lines.append(f"static const {kind} {name}{suffix} = {initializer};")
        return name

    def bytes_of(self, tensor):
        raw = tensor.raw if isinstance(tensor, Blocks) else tensor
        return self.define("uint8_t", braces(raw.tobytes() or [0]), "[]")

    def data(self, tensor):
        transposed = isinstance(tensor, Blocks) and tensor.transposed
        shape = dims((tensor.T if transposed else tensor).shape)
        return [constant(dtype_of(tensor)), shape, int(transposed), self.bytes_of(tensor), tensor.nbytes]

    def argument(self, kind, value):
        if isinstance(value, list):
            return "(tensor_t[])" + braces(self.argument("tensor_t", part) for part in value)
        if isinstance(value, np.ndarray | Blocks):
            return f"input(cx, &{self.define('data', braces(self.data(value)))})"
        if value is None:
            return "TENSOR_NONE" if kind == "tensor_t" else "NULL"
        if isinstance(value, dict):
            struct = kind.removeprefix("const ").removesuffix(" *")
            fields = [f".size = sizeof({struct})", *(f".{key} = {field(v)}" for key, v in value.items())]
            return "&" + self.define(struct, braces(fields))
        if kind == "tensor_dims":
            return self.define(kind, dims(value))
        text = c_float(float(np.float32(value))) if isinstance(value, float) else constant(value)
        return f"tensor_{type(value).__name__}({text})" if kind == "tensor_t" else text

    def add(self, name, case):
        parameters, arguments = self.header.functions[name][1][1:], ["cx"]
        if parameters[0][1] == "dst":
            parameters = parameters[1:]
            arguments.append("TENSOR_NEW" if case.before is None else self.argument("tensor_t", case.before))
        arguments += [self.argument(kind, arg) for (kind, _), arg in zip(parameters, case.args, strict=True)]
        call = f"call{len(self.vectors)}"
        self.lines.append(
            f"static tensor_t {call}(tensor_context *cx) {{ return tensor_{name}({', '.join(arguments)}); }}"
        )
        low, high = limits(case)
        data = self.data(low)
        title = f"{name}({', '.join(map(describe, case.args))})"
        fields = [f'"{title}"', call, braces(data), data[3] if high is low else self.bytes_of(high)]
        self.vectors.append("&" + self.define("vector", braces(fields)))

    def text(self):
        ending = [
            f"const vector *const conformance_vectors[] = {braces(self.vectors)};",
            f"const int conformance_count = {len(self.vectors)};\n",
        ]
        return "\n".join([Path(__file__).with_suffix(".h").read_text(), *self.lines, *ending])


def limits(case):
    """The least and greatest right results, in the result's type."""
    if case.slack is None:
        return case.expected, case.expected
    dtype, ends = dtype_of(case.expected), bounds(case.expected, case.slack)
    if not is_float(dtype):
        info = np.iinfo(case.expected.dtype)
        ends = np.ceil(ends[0]).clip(info.min, info.max), np.floor(ends[1]).clip(info.min, info.max)
    return [narrow(end, dtype) for end in ends]


def main(path):
    writer = Writer()
    for name, op in OPS.items():
        for dtype in op.dtypes:
            small = [
                case
                for case in cases_of(name, dtype)
                if sum(t.nbytes for t in tensors_of(case)) <= MOST_BYTES
            ]
            assert small, f"{name} has no small case of {dtype}"
            # The first type runs every small case, and the others the largest few.
            few = dtype != op.dtypes[0] and name != "cast"
            for case in sorted(small, key=size_of)[-CASES_PER_TYPE:] if few else small:
                writer.add(name, case)
    Path(path).write_text(writer.text())


if __name__ == "__main__":
    main(sys.argv[1])
