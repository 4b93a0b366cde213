"""Tables and the chart. `python bench/report.py RESULT.json...` puts runs into the docs."""

import json
import math
import re
import sys
from html import escape
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TITLES = {"gpu": "GPU", "cpu": "OpenCL on the CPU", "host": "Host"}
Json = dict[str, Any]


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def markdown(lines: list[list[str]], left_columns: int) -> str:
    """A table, whose first line is its head. The columns after those at the left hold numbers."""
    rule = ["---"] * left_columns + ["--:"] * (len(lines[0]) - left_columns)
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], rule, *lines[1:]])


def replace_section(page: str, name: str, text: str) -> None:
    """Puts text between the two marks of this name, on a page of the docs."""
    path, section = ROOT / "docs" / page, f"(?s)(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)"
    path.write_text(re.sub(section, lambda _: f"{text}\n", path.read_text()))


def shown(row: Json, seconds: float) -> str:
    if row["unit"]:
        return f"{figure(row['amount'] / seconds / 1e9)} {row['unit']}"
    unit, scale = ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6) if seconds >= 1e-6 else ("ns", 1e9)
    return f"{figure(seconds * scale)} {unit}"


def counted(row: Json) -> str:
    """Which of our times the ratios use: never the tuned one."""
    return "replayed" if "replayed" in row["ours"] else "eager"


def ratio(row: Json, other: str) -> float:
    return row["others"][other] / row["ours"][counted(row)]


def goals(row: Json) -> list[tuple[str, float, float]]:
    return [
        (other, ratio(row, other), least) for other, least in row["goals"].items() if other in row["others"]
    ]


def cells(row: Json) -> list[str]:
    ours = shown(row, row["ours"][counted(row)]) + (f", {row['note']}" if row["note"] else "")
    beside = [f"{how} {shown(row, seconds)}" for how, seconds in row["ours"].items() if how != counted(row)]
    aims = [
        f"{figure(reached)} of {other} (goal {figure(least)}{'' if reached >= least else ', **missed**'})"
        for other, reached, least in goals(row)
    ]
    rest = [other for other in row["others"] if not other.endswith(("ceiling", " ns", " µs", " ms"))]
    return [
        row["name"],
        ours,
        "; ".join(beside),
        "; ".join(f"{name} {shown(row, row['others'][name])}" for name in rest),
        "; ".join(aims),
    ]


def summary(row: Json) -> str:
    return f"{row['name']}: {shown(row, row['ours'][counted(row)])}"


def table(results: Json) -> str:
    facts = [f"{results['device']}, on {results['date']}."]
    units = {"bandwidth": "GB/s", "flops": "GFLOP/s"}
    if ceilings := [f"{figure(rate / 1e9)} {units[name]}" for name, rate in results["ceilings"].items()]:
        facts.append(f"Ceilings: {' and '.join(ceilings)}.")
    if versions := [f"{name} {version}" for name, version in results["versions"].items()]:
        facts.append(f"Peers: {', '.join(versions)}.")
    if results.get("other_load", 0) > 0.1:
        facts.append(f"**Other programs kept {results['other_load']} cores busy during this run.**")
    facts += [f"No {name}: {reason}." for name, reason in results["absent"].items()]
    lines = [["work", "libtensor", "also", "others", "our speed, as a ratio"], *map(cells, results["rows"])]
    return "\n".join([*facts, "", markdown(lines, left_columns=5)])


def pipelines(runs: list[Json]) -> str:
    """The work around a model on each device, in times."""
    lines = [["work", "device", "peer", "libtensor", "peer's time", "time over the peer's", "goal"]]
    for run in runs:
        for row in run["rows"]:
            peer = next((other for other in row["others"] if not other.endswith(" ms")), None)
            beside = [shown(row, row["others"][peer]), figure(1 / ratio(row, peer))] if peer else ["", ""]
            aims = [
                (figure(1 / least) if other == peer else other) + ("" if reached >= least else ", **missed**")
                for other, reached, least in goals(row)
            ]
            ours = cells(row)[1]
            lines.append([row["name"], TITLES[run["kind"]], peer or "", ours, *beside, "; ".join(aims)])
    devices = [f"- {TITLES[run['kind']]}: {run['device']}, on {run['date']}." for run in runs]
    return "\n".join([markdown(lines, left_columns=3), "", *devices])


def chart(runs: list[Json]) -> str:
    """One bar for each row and run: our speed over the row's hardest goal, on a logarithmic scale."""
    names = list(dict.fromkeys(row["name"] for run in runs for row in run["rows"] if goals(row)))
    left, panel, top, line = 270, 220, 62, 17
    width, height = left + panel * len(runs), top + line * len(names) + 10
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']

    def text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" {more}>{escape(words)}</text>')

    text(
        width / 2,
        18,
        "Speed as a multiple of the goal: blue meets it, orange falls short",
        more='font-size="14"',
    )
    for at, name in enumerate(names):
        parts.append(
            f'<rect y="{top + at * line}" width="{width}" height="{line}" fill="#f4f4f4"/>' * (at % 2)
        )
        text(left - 8, top + at * line + 13, name, "end")
    for column, run in enumerate(runs):
        middle = left + panel * (column + 0.5)
        text(middle, top - 10, TITLES[run["kind"]], more='font-weight="bold"')
        for row in filter(goals, run["rows"]):
            share = min(reached / least for _, reached, least in goals(row))
            length, y = (
                max(-2.0, min(2.0, math.log2(share))) * panel / 4.2,
                top + names.index(row["name"]) * line,
            )
            size = (
                f'x="{middle + min(length, 0):.1f}" y="{y + 3}" width="{abs(length):.1f}" height="{line - 6}"'
            )
            parts.append(f'<rect {size} fill="{"#2b6cb0" if share >= 1 else "#dd6b20"}"/>')
            text(middle + (-5 if share >= 1 else 5), y + 13, figure(share), "end" if share >= 1 else "start")
        parts.append(f'<path d="M{middle} {top}V{height - 10}" stroke="#444"/>')
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f"<svg {frame}>", *filter(None, parts), "</svg>\n"])


def current_runs(new: list[Json], is_pipeline: bool, prefix: str, kinds: list[str]) -> list[Json]:
    """Keeps these rows of each new run as the current ones of its kind of device, and gives all that are kept."""
    paths = {kind: ROOT / f"bench/results/{prefix}{kind}.json" for kind in kinds}
    for run in new:
        if rows := [row for row in run["rows"] if row["is_pipeline"] == is_pipeline]:
            paths[run["kind"]].write_text(json.dumps(run | {"rows": rows}, ensure_ascii=False) + "\n")
    return [json.loads(path.read_text()) for path in paths.values() if path.exists()]


def publish(paths: list[str]) -> None:
    """Rewrites the tables and the chart."""
    new = [json.loads(Path(path).read_text()) for path in paths]
    runs = current_runs(new, False, "", list(TITLES))
    tables = "\n".join(f"### {TITLES[run['kind']]}\n\n{table(run)}\n" for run in runs)
    replace_section("op-performance.md", "tables", tables)
    (ROOT / "docs/performance.svg").write_text(chart(runs))
    runs = current_runs(new, True, "pipelines-", list(reversed(TITLES)))
    replace_section("performance.md", "pipelines", pipelines(runs))


if __name__ == "__main__":
    publish(sys.argv[1:])
