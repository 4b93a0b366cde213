"""The sweep's summary. `python bench/sweep_report.py RESULT.json...` puts runs into docs/op-performance.md."""

import json
import statistics
import sys
from collections import Counter
from pathlib import Path

from report import ROOT, Json, figure, shown

# The most that our time should be of the peer's.
GOAL = 2
PACKAGES = ("numpy", "onnxruntime", "opencv-python-headless")
PUBLISHED_ROWS = 12


def ratio(row: Json) -> float:
    return row["ours"] / row["theirs"]


def summary(results: Json, count: int) -> str:
    """The figures of the whole run, and the worst row of each of the `count` worst ops."""
    rows = sorted(results["rows"], key=ratio, reverse=True)
    totals, missed = (
        Counter(row["op"] for row in rows),
        Counter(row["op"] for row in rows if ratio(row) > GOAL),
    )
    ratios, worst = list(map(ratio, rows)), dict[str, Json]()
    for row in rows:
        worst.setdefault(row["op"], row)
    facts = [
        f"{results['device']}, on {results['date']}.",
        f"Peers: {', '.join(f'{name} {version}' for name, version in results['versions'].items())}.",
        *(f"Only the {key} `{pattern}`." for key, pattern in results["limits"].items()),
        (
            f"Over {len(rows):,} rows of {len(totals)} ops, our time is {figure(statistics.geometric_mean(ratios))} of the"
            f" peer's as a geometric mean. {missed.total():,} rows are above the goal of {GOAL}."
        ),
    ]
    if results["other_load"] > 0.1:
        facts.append(f"**Other programs kept {results['other_load']} cores busy during this run.**")
    lines = [["an op's worst row", "libtensor", "peer", "ratio", f"its rows above {GOAL}"], ["---"] * 5]
    for op, row in list(worst.items())[:count]:
        ours, theirs = (shown({"unit": ""}, row[side]) for side in ("ours", "theirs"))
        lines.append(
            [
                row["name"],
                ours,
                f"{row['peer']} {theirs}",
                figure(ratio(row)),
                f"{missed[op]} of {totals[op]}",
            ]
        )
    return "\n".join([*facts, "", *(f"| {' | '.join(line)} |" for line in lines)])


def publish(paths: list[str]) -> None:
    """Rewrites the page's part for each run's kind of device."""
    page = ROOT / "docs/op-performance.md"
    for results in [json.loads(Path(path).read_text()) for path in paths]:
        start, end = f"<!-- sweep on {results['kind']} -->\n", "<!-- end of sweep -->"
        before, _, rest = page.read_text().partition(start)
        page.write_text(f"{before}{start}{summary(results, PUBLISHED_ROWS)}\n{rest[rest.index(end) :]}")


if __name__ == "__main__":
    publish(sys.argv[1:])
