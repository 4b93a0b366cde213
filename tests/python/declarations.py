"""The ops that the header declares, and their types in the table of docs/ops.md. `make generate` writes both."""

import re

from binding import ROOT, library
from values import BLOCKS, FLOATS, INTEGERS, WIDE


def declared_ops():
    sections = re.findall(r"@defgroup tensor_ops_.*?/\*\* @\}", library().source, re.DOTALL)
    return set(re.findall(r"^tensor_t tensor_(\w+)\(", "".join(sections), re.MULTILINE))


def documented_types():
    columns, table = [FLOATS, INTEGERS, ("bool",), WIDE, BLOCKS], {}
    for line in (ROOT / "docs/ops.md").read_text().splitlines():
        names, *cells = line.strip("|").split("|")
        if len(cells) == len(columns) + 1:
            cells = [
                column if cell == "yes" else re.findall(r"\w+", cell)
                for cell, column in zip(map(str.strip, cells), columns, strict=False)
            ]
            table |= {name: set().union(*cells) for name in re.findall(r"`(\w+)`", names)}
    return table
