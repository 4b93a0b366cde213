"""The guide's programs print what it says, and tensor.hpp wraps all of tensor.h."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from programs import built

ROOT = Path(__file__).parents[2]


def test_every_c_function_has_a_cxx_wrapper():
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-E", "-P", ROOT / "include/tensor.hpp"]
    source = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    declarations, wrappers = source.split("namespace tensor", 1)
    functions = set(re.findall(r"\b(tensor_\w+)\(", declarations))
    # A firmware defines the port hooks, and the library calls them.
    callable_ones = {name for name in functions if not name.startswith("tensor_port_")}
    assert len(callable_ones) > 150
    assert sorted(callable_ones - set(re.findall(r"\btensor_\w+", wrappers))) == []


def test_every_option_has_a_cxx_setter():
    header, classes = ((ROOT / "include" / name).read_text() for name in ["tensor.h", "tensor/options.hpp"])
    structs = re.findall(
        r"(?s)typedef struct tensor_(\w+_options|config|loan|quantization) \{(.*?)\n\}", header
    )
    assert len(structs) >= 12
    for name, body in structs:
        [setters] = re.findall(rf"(?s)Options<tensor_{name}> \{{(.*?)\n\}}", classes)
        fields = re.findall(r"(?m)^  \w[\w ]* \(?\*?(\w+)[;\[)]", body)
        assert fields[0] == "size" and len(fields) == body.count("/**")
        assert [field for field in fields[1:] if not re.search(rf"\b{field}\b", setters)] == []


@pytest.mark.parametrize(("language", "header"), [("c", "h"), ("cpp", "hpp")])
def test_the_guide_prints_what_it_says(language, header, tmp_path):
    body = "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL))
    status = "tensor_error(cx)" if language == "c" else "cx.error()"
    text = f"#include <stdio.h>\n#include <tensor.{header}>\nint main() {{\n{body}return {status};}}"
    program = built(tmp_path / f"guide.{language}", text)
    printed = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    assert printed and printed.splitlines() == re.findall(r"// prints: (.*)", body)
