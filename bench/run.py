"""Measures libtensor beside its peers and the device's ceilings. docs/op-performance.md gives the method."""

import argparse
import dataclasses
import datetime
import json
import os
import sys
import time
from pathlib import Path

import report


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--device",
        choices=["host", "opencl"],
        default="opencl",
        help="TENSOR_DEVICE picks among OpenCL devices",
    )
    add("--only", default="", metavar="REGEX", help="the rows to run; default: all")
    add(
        "--peers",
        default="",
        metavar="REGEX",
        help="the peers to run, or 'none'; default: all that are installed",
    )
    add(
        "--tune",
        type=float,
        default=0,
        metavar="SECONDS",
        help="also tune each product this long, ResNet 10 times",
    )
    add("--seconds", type=float, default=0.3, help="how long each figure is timed")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for the host, ours and the peers'")
    add("--mebibytes", type=int, help="the size of a large tensor; default: 256, or 128 in the host's memory")
    add("--json", type=Path, help="where to write the results")
    return parser.parse_args()


def main() -> None:
    options = parse()
    start = time.monotonic()
    options.progress = lambda row: print(
        f"{time.monotonic() - start:4.0f} s  {report.summary(dataclasses.asdict(row))}", file=sys.stderr
    )
    # These are read when the libraries load. The binding and the oracles are the tests'.
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)
    os.environ["OMP_WAIT_POLICY"] = "passive"
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python"))
    import camera_rows
    import compute_rows
    import log_mel
    import memory_rows
    import overhead_rows
    from session import Session, others_cpu_seconds

    session, disturbance = Session(options), others_cpu_seconds()
    for section in [
        *memory_rows.SECTIONS,
        *compute_rows.SECTIONS,
        *camera_rows.SECTIONS,
        *log_mel.SECTIONS,
        *overhead_rows.SECTIONS,
    ]:
        section(session)
    if not session.rows:
        sys.exit(f"no row matches {options.only!r}")
    results = {
        "device": session.name,
        "kind": session.kind,
        "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
        "ceilings": session.ceilings(),
        "other_load": round((others_cpu_seconds() - disturbance) / (time.monotonic() - start), 2),
        "versions": session.versions,
        "absent": session.absent,
        "rows": [dataclasses.asdict(row) for row in session.rows],
    }
    print(report.table(results))
    if options.json:
        options.json.write_text(json.dumps(results, ensure_ascii=False) + "\n")
    session.cx.destroy()


if __name__ == "__main__":
    main()
