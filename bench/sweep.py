"""Times every op in every type and form beside its peers. docs/op-performance.md gives the method."""

import argparse
import datetime
import importlib.metadata
import json
import os
import re
import sys
import time
from pathlib import Path

import sweep_report


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--device",
        choices=["host", "opencl"],
        default="host",
        help="TENSOR_DEVICE picks among OpenCL devices",
    )
    for name in ("ops", "types", "forms"):
        add(
            f"--{name}",
            default=".*",
            metavar="REGEX",
            help=f"the {name} whose whole name matches; default: all",
        )
    add("--seconds", type=float, default=0.004, help="how long each figure is timed; 0 only checks results")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for the host, ours and the peers'")
    add("--busy", action="store_true", help="for a busy machine: one thread, and its processor time")
    add("--shrink", type=int, default=1, choices=[1, 2, 4, 8], help="divides the height of every image")
    add("--worst", type=int, default=40, metavar="COUNT", help="how many rows to print")
    add("--json", type=Path, help="where to write every row")
    options = parser.parse_args()
    options.threads = 1 if options.busy else options.threads
    return options


def main() -> None:
    options, start = parse(), time.monotonic()
    # This is read when NumPy loads. The binding and the table of types are the tests'.
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python"))
    from declarations import declared_ops, documented_types
    from session import others_cpu_seconds, processor
    from sweep_ops import OPS
    from sweep_peers import forms
    from sweep_rows import Sweep

    types = documented_types()
    if unmatched := (declared_ops() | set(types)) ^ set(OPS):
        sys.exit(f"bench/sweep_ops.py and the declared ops differ in: {', '.join(sorted(unmatched))}")
    sweep, disturbance, rows = Sweep(options), others_cpu_seconds(), []
    for name in filter(re.compile(options.ops).fullmatch, sorted(OPS)):
        print(f"{time.monotonic() - start:4.0f} s  {name}", file=sys.stderr)
        for dtype in filter(re.compile(options.types).fullmatch, sorted(types[name])):
            for form in forms(options.shrink):
                if re.fullmatch(options.forms, form.name):
                    rows += [sweep.row(name, dtype, form, work) for work in OPS[name](form, dtype)]
    if not rows:
        sys.exit("no row matches")
    device = f"{processor()}, {options.threads} threads"
    if options.device == "opencl":
        device = sweep.cx.query("opencl_get_properties", "opencl_properties", sweep.cx.device).name.decode()
    results = {
        "device": device,
        "kind": options.device,
        "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
        "other_load": round((others_cpu_seconds() - disturbance) / (time.monotonic() - start), 2),
        "versions": {name: importlib.metadata.version(name) for name in sweep_report.PACKAGES},
        "limits": {
            key: value for key in ("ops", "types", "forms") if (value := getattr(options, key)) != ".*"
        },
        "rows": rows,
    }
    print(sweep_report.summary(results, options.worst))
    if options.json:
        options.json.write_text(json.dumps(results) + "\n")
    sweep.cx.destroy()


if __name__ == "__main__":
    main()
