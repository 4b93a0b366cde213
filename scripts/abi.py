"""Lists the facts of tensor.h that compiled programs rely on, one a line, on any architecture.

abi.py HEADER             prints them
abi.py HEADER BASELINE    fails if a fact of the baseline no longer holds

So new functions, new constants, and fields at the end of a struct that begins with its size all pass.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Node = dict[str, Any]


def clang(header: str, *flags: str) -> str:
    return subprocess.check_output(["clang", "-x", "c", *flags, header], text=True)


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def value(node: Node) -> str:
    return node.get("value") or value(node["inner"][0])


def facts(header: str) -> Iterator[str]:
    unit = json.loads(clang(header, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    ours = {"inner": [node for node in unit["inner"] if node.get("name", "tensor_").startswith("tensor_")]}
    for kind, word in [("FunctionDecl", "function"), ("TypedefDecl", "typedef")]:
        for node in children(ours, kind):
            yield f"{word} {node['name']}: {node['type']['qualType']}"

    structs = {
        node["name"]: children(node, "FieldDecl") for node in children(ours, "RecordDecl") if "name" in node
    }
    embedded = {field["type"]["qualType"].split()[-1] for fields in structs.values() for field in fields}
    for name, fields in structs.items():
        for index, field in enumerate(fields):
            yield f"struct {name} field {index:2}: {field['name']}, {field['type']['qualType']}"
        if fields and (fields[0]["name"] != "size" or name in embedded):
            yield f"struct {name} has {len(fields)} fields"

    for enum in children(ours, "EnumDecl"):
        for constant in children(enum, "EnumConstantDecl"):
            yield f"constant {constant['name']}: {value(constant)}"
    for name, text in re.findall(
        r"^#define (TENSOR_(?!VERSION)\w+) (\S.*)", clang(header, "-E", "-dM"), re.MULTILINE
    ):
        yield f"constant {name}: {text}"


def main(header: str, baseline: str | None = None) -> int:
    current = set(facts(header))
    if baseline is None:
        print("\n".join(sorted(current)))
        return 0
    broken = [fact for fact in Path(baseline).read_text().splitlines() if fact not in current]
    for fact in broken:
        print(f"no longer true: {fact}")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
