"""Prints what tests/firmware/sweep.c counted, and fails if it lacks an op of the header.

`python scripts/sweep_firmware.py SWEEP.out [--publish]`; the option also puts a summary into docs/op-performance.md.
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED_TYPES = ("f32", "f16", "i32", "i8")
# The ops of each published row, whose least and greatest figures it gives. An op's other forms count too.
PLAIN_ELEMENTWISE = {
    "add, subtract, multiply": "add sub mul",
    "divide, remainders": "div remainder fmod",
    "compare, minimum, maximum": "equal not_equal less less_equal greater greater_equal minimum maximum",
    "bits and shifts": "bit_and bit_or bit_xor bit_not shift_left shift_right",
    "ReLU, signs, roots, rounding": "relu leaky_relu hard_swish abs neg sign sqrt rsqrt floor ceil round",
    "transcendental functions": "exp log expm1 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh"
    " atanh erf pow sigmoid gelu gelu_tanh softplus silu",
    "copy, cast, fill": "copy cast fill",
}
OTHER_ELEMENTWISE = {
    "clamp, where, requantize": "clamp where requantize",
    "quantize, dequantize": "quantize quantize_half_away dequantize",
    "quantized add, sub, mul, cast": "quantized_add quantized_sub quantized_mul quantized_cast",
}
GROUPS = {
    **PLAIN_ELEMENTWISE,
    **OTHER_ELEMENTWISE,
    "quantized mean, softmax": "quantized_mean quantized_softmax",
    "new and random tensors": "full zeros arange uniform normal",
    "reductions": "sum product mean variance min max argmin argmax",
    "softmax, norms, cumsum, top-k": "softmax log_softmax layer_norm rms_norm batch_norm cumsum top_k arg_top_k",
    "sort, suppression": "sort argsort non_max_suppression",
    "Fourier transforms": "rfft irfft power_spectrum",
    "gather": "gather gather_along",
    "scatter": "scatter scatter_along scatter_reduce",
    "pad, concatenate": "pad concatenate",
    "resize, camera formats": "resize2d resample2d nv12_to_rgb nv21_to_rgb i420_to_rgb yuyv_to_rgb uyvy_to_rgb",
    "warp, grid sample, ROI align": "warp grid_sample roi_align",
    "pools": "max_pool2d average_pool2d",
    "matmul, convolution, attention": "matmul conv2d conv_transpose2d attention",
    "quantized matmul, convolution": "quantized_matmul quantized_conv2d quantized_conv_transpose2d",
}


class Row(NamedTuple):
    op: str
    form: str
    dtype: str
    # The instructions of a call on one element, and for each further element or multiply-add.
    call: int
    each: float


def read(path: Path) -> list[Row]:
    calls, rows = {}, []
    for line in path.read_text().splitlines():
        op, form, dtype, work, count = line.split("|")
        if work == "0":
            calls[op, form, dtype] = int(count)
        else:
            call = calls[op, form, dtype]
            rows.append(Row(op, form, dtype, call, (int(count) - call) / int(work)))
    sections = re.findall(
        r"@defgroup tensor_ops_.*?/\*\* @\}", (ROOT / "include/tensor.h").read_text(), re.DOTALL
    )
    declared = set(re.findall(r"^tensor_t tensor_(\w+)\(", "".join(sections), re.MULTILINE))
    for place, ops in [("sweep.c", {row.op for row in rows}), ("GROUPS", " ".join(GROUPS.values()).split())]:
        if missing := declared.difference(ops):
            sys.exit(f"The sweep's {place} lacks {', '.join(sorted(missing))}.")
    return rows


def of_groups(rows: list[Row], *groups: str) -> list[Row]:
    ops = " ".join(GROUPS[group] for group in groups).split()
    return [row for row in rows if row.op in ops]


def spread(figures: list[float]) -> str:
    ends = [f"{end:,.0f}" if end >= 3 else f"{end:.1f}" for end in sorted(figures)[:1] + sorted(figures)[-1:]]
    return "–".join(dict.fromkeys(ends))


def table(lines: dict[str, list[Row]], dtypes: tuple[str, ...]) -> str:
    cells = [["ops", *dtypes, "a call"], ["---", *["--:"] * (len(dtypes) + 1)]]
    for name, rows in lines.items():
        each = [spread([row.each for row in rows if row.dtype == dtype]) for dtype in dtypes]
        cells.append([name, *each, spread([round(row.call, -1) for row in rows if row.dtype in dtypes])])
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def main(path: str, *options: str) -> None:
    rows, lines = read(Path(path)), dict[str, list[Row]]()
    for row in rows:
        lines.setdefault(f"{row.op}, {row.form}" if row.form else row.op, []).append(row)
    print(table(lines, tuple(dict.fromkeys(row.dtype for row in rows))), end="")
    if "--publish" in options:
        page, start, end = (
            ROOT / "docs/op-performance.md",
            "<!-- sweep on firmware -->\n",
            "<!-- end of sweep -->",
        )
        before, _, rest = page.read_text().partition(start)
        summary = table({group: of_groups(rows, group) for group in GROUPS}, PUBLISHED_TYPES)
        page.write_text(f"{before}{start}{summary}{rest[rest.index(end) :]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
