"""Prints a C function for each entry point of tensor.h, which calls it with arguments from values.h.

A parameter of a type that has no rule here is an error, so no new entry point goes unfuzzed.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/python"))
from binding import Header, split_declaration

Declarations = list[tuple[str, str]]

# The C files make these calls themselves; then come a firmware's, and those that fuzz/models makes.
LEFT_OUT = r"init|destroy|backend_open|command_\w+|opencl_open|port_\w+|model_\w+"

# The library keeps the memory that these are given.
LENDING = r"wrap|rebind"

SCALARS = "start step seed low high value values scale zero_point slope"

# Arguments by "owner.name", by ".name", by "type name", and by type.
RULES = {
    "file_open_bytes.data": "any_file_bytes()",
    "file_open_safetensors.data": "any_file_bytes()",
    "tensor_loan.release": "maybe() ? on_release : NULL",
    "tensor_loan.user": "last_lent",
    "opencl_describe.options": "any_opencl_options()",
    "wrap_native.device": "mostly_current()",
    "wrap_native.buffer": "any_native_buffer()",
    "rebind_native.x": "maybe() ? any_tensor() : world.last_native",
    "rebind_native.buffer": "any_native_buffer()",
    "wrap_dma_buf.device": "mostly_current()",
    "rebind_dma_buf.x": "maybe() ? any_tensor() : world.last_native",
    "int32_t descriptor": "any_dma_buf()",
    "wrap_dma_buf.size_bytes": "rarely() ? (size_t)any_integer() : 256",
    "build_kernel.source": "rarely() ? NULL : KERNEL_SOURCE",
    "build_kernel.options": 'maybe() ? NULL : ""',
    "launch.global": "maybe() ? any_dims() : TENSOR_DIMS(6)",
    "launch.local": "maybe() ? any_dims() : TENSOR_NO_DIMS",
    ".cx": "any_context()",
    ".from": "any_other_context()",
    ".dst": "any_destination()",
    ".path": "any_path()",
    "conv2d.x": "mostly(IMAGE)",
    "conv2d.weight": "mostly(FILTERS)",
    "conv_transpose2d.x": "mostly(IMAGE)",
    "conv_transpose2d.weight": "mostly(FILTERS)",
    **{
        f"quantized_{op}.x": "mostly(LEVELS)"
        for op in ("conv2d", "conv_transpose2d", "cast", "mean", "softmax")
    },
    **{f"quantized_{op}.weight": "mostly(LEVELS)" for op in ("conv2d", "conv_transpose2d")},
    **{f"quantized_{op}.{x}": "mostly(LEVELS)" for op in ("matmul", "add", "sub", "mul") for x in "ab"},
    ".scales": "mostly_none()",
    **{f"attention.{name}": "mostly(IMAGE)" for name in "qkv"},
    "mel_filters.sample_rate": "rarely() ? (float)any_real() : 16000",
    "mel_filters.high_hz": "maybe() ? (float)any_real() : 0",
    "irfft.spectrum": "mostly(CHROMA)",
    "attention.mask": "mostly_none()",
    **{f"{name}_to_rgb.y": "mostly(LUMA)" for name in ("nv12", "nv21")},
    **{f"i420_to_rgb.{plane}": "mostly(LUMA)" for plane in "yuv"},
    "non_max_suppression.boxes": "mostly(BOXES)",
    "non_max_suppression.scores": "mostly(MATRIX)",
    "non_max_suppression.classes": "maybe() ? mostly(INDICES) : TENSOR_NONE",
    "non_max_suppression.iou_threshold": "rarely() ? (float)any_real() : 0.5f",
    "non_max_suppression.count": "mostly_none()",
    "import.x": "(tensor_t){other_side()->handles[TENSORS][below(SLOTS)]}",
    **{f"{op}.x": "mostly(maybe() ? IMAGE : LEVELS)" for op in ("warp", "grid_sample", "roi_align")},
    "warp.matrices": "mostly(MATRIX)",
    "grid_sample.grid": "mostly(GRID)",
    "roi_align.boxes": "mostly(CORNERS)",
    "roi_align.indices": "mostly_none()",
    "max_pool2d.x": "mostly(IMAGE)",
    "average_pool2d.x": "mostly(IMAGE)",
    "batch_norm.x": "mostly(IMAGE)",
    "batch_norm.mean": "mostly(CHANNELS)",
    "batch_norm.variance": "mostly(CHANNELS)",
    **{f"{norm}_norm.scale": "mostly_none()" for norm in ("layer", "rms", "batch")},
    "dequantize.x": "mostly(LUMA)",
    "scatter.dst": "mostly(MATRIX)",
    "scatter_along.dst": "mostly(MATRIX)",
    "scatter_reduce.dst": "mostly(MATRIX)",
    ".uv": "mostly(CHROMA)",
    ".indices": "mostly(INDICES)",
    ".condition": "mostly(FLAGS)",
    ".bias": "mostly_none()",
    **{f"tensor_t {name}": "mostly_scalar()" for name in SCALARS.split()},
    ".user": "NULL",
    ".trace": "rarely() ? NULL : on_event",
    ".progress": "maybe() ? NULL : on_progress",
    ".clock_ns": "maybe() ? NULL : on_clock",
    "tensor_write_fn": "rarely() ? NULL : on_write",
    "tensor_parallel_for": "rarely() ? NULL : on_parallel_for",
    "struct DLManagedTensorVersioned *": "any_dlpack()",
    "const char *": "any_string()",
    "tensor_t": "any_tensor()",
    "tensor_dims": "any_dims()",
    "tensor_dtype": "any_dtype()",
    "tensor_fence": "any_fence()",
    "bool": "maybe()",
    "float": "(float)any_real()",
    "double": "any_real()",
    **{
        f"tensor_{kind}": f"(tensor_{kind}){{any_handle({kind.upper()}S)}}"
        for kind in ("device", "recording", "kernel", "file")
    },
}

HEADER = Header()
TEXT = re.sub(r"/\*.*?\*/", "", HEADER.source, flags=re.DOTALL)
STRUCTS = {
    name: [split_declaration(" ".join(field.split())) for field in body.split(";")[:-1]]
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", TEXT, flags=re.DOTALL)
}
INTEGERS = r"size_t|ptrdiff_t|u?int\d+_t|char|" + "|".join(re.findall(r"typedef u?int32_t (\w+);", TEXT))
fillers: dict[str, str] = {}


def filler(kind: str) -> str:
    """The name of a function that gives a value of this type any contents."""
    if kind not in fillers:
        if kind in STRUCTS and kind not in RULES:
            lines = [
                assignment(f"to->{name}", own, value) for own, name, value in arguments(kind, STRUCTS[kind])
            ]
        else:
            lines = [f"*to = {value_of(kind, '', kind, counted=False)};"]
        fillers[kind] = f"static void fill_{kind}(void *at) {{ {kind} *to = at; {' '.join(lines)} }}"
    return f"fill_{kind}"


def assignment(place: str, kind: str, value: str) -> str:
    if array := re.search(r"\[(\w+)\]", kind):
        return f"for (int i = 0; i < {array[1]}; i++) {place}[i] = {value};"
    return f"{place} = {value};"


def value_of(owner: str, name: str, kind: str, *, counted: bool) -> str:
    """A C expression for one parameter or field. A `counted` pointer is followed by its length."""
    kind = kind.split("[")[0]
    target = kind.removeprefix("const ").removesuffix("*").strip()
    for key in (f"{owner}.{name}", f".{name}", f"{kind} {name}", kind):
        if key in RULES:
            return RULES[key]
    if re.fullmatch(INTEGERS, kind):
        return f"({kind})any_integer()"
    if kind in STRUCTS:
        return f"*({kind} *)filled(sizeof({kind}), {filler(kind)})"
    if target in ("void", "char"):
        return f"any_bytes({int(bool(re.fullmatch(LENDING, owner)))})"
    if counted:
        return f"any_array(sizeof({target}), {filler(target)})"
    if target in STRUCTS and STRUCTS[target][0][1] == "size":
        return f"any_growable(sizeof({target}), {filler(target) if 'const' in kind else 'NULL'})"
    if kind.endswith("*") and "const" not in kind:
        return f"any_place(sizeof({target}))"
    sys.exit(f"{__file__}: no rule for `{kind} {name}` of {owner}")


def arguments(owner: str, declared: Declarations) -> Iterator[tuple[str, str, str]]:
    """Each declaration's type, name and value."""
    was_counted = False
    for (kind, name), (next_kind, _) in zip(declared, [*declared[1:], ("", "")], strict=False):
        counted = kind.endswith("*") and next_kind == "size_t" and kind not in RULES and name != "cx"
        yield kind, name, "last_length" if was_counted else value_of(owner, name, kind, counted=counted)
        was_counted = counted


def call(name: str, result: str, parameters: Declarations) -> str:
    lines = []
    for kind, own, value in arguments(name, parameters):
        lines.append(f"{'__auto_type' if value.count('on_') else kind} {own} = {value};")
    made = f"tensor_{name}({', '.join(own for _, own in parameters)})"
    if not parameters or parameters[0][1] != "cx":
        lines.append(f"{made}; current.succeeded = true;")
    else:
        kind = re.sub(r"\W+", "_", result.removeprefix("tensor_").replace("*", "pointer"))
        lines.append(f'begin(cx, "{name}"); took_{kind}({made});')
    return f"static void call_{name}(void) {{ {' '.join(lines)} }}"


calls = {
    name: call(name, *declared)
    for name, declared in HEADER.functions.items()
    if not re.fullmatch(LEFT_OUT, name)
}
print(*fillers.values(), *calls.values(), sep="\n")
print("static const struct call CALLS[] = {")
for name in calls:
    print(f'{{"{name}", call_{name}, {int(HEADER.functions[name][0] == "tensor_t")}}},')
print("};")
