"""The names that a user's scripts may hold are all still there."""

import re

import pytest
from release import ROOT, run


def found(root, expression, *patterns):
    texts = [path.read_text() for pattern in patterns for path in root.glob(pattern)]
    return {name for text in texts for name in re.findall(expression, text, re.MULTILINE)}


def phony_targets(root):
    database = run("make", "--print-data-base", "help", cwd=root)
    return set(re.search(r"^\.PHONY:(.*)", database, re.MULTILINE)[1].split())


def test_make_targets(release):
    assert phony_targets(release.root) - phony_targets(ROOT) == set()


@pytest.mark.parametrize(
    ("expression", "patterns"),
    [
        pytest.param(r"^(?:export )?(\w+) \?=", ["Makefile", "make/*.mk"], id="make settings"),
        pytest.param(r"^option\((\w+)", ["CMakeLists.txt"], id="CMake options"),
        pytest.param(r"^set\((\w+) .* CACHE ", ["CMakeLists.txt", "cmake/**/*.cmake"], id="CMake settings"),
        pytest.param(r"\blibtensor::\w+", ["CMakeLists.txt", "packaging/*.cmake.in"], id="CMake targets"),
        pytest.param(r"^[\w.]+-\S+", ["scripts/targets.txt"], id="Rust targets"),
        pytest.param(r'"(--[a-z-]+)"', ["c-examples/classify.c"], id="flags of classify"),
        pytest.param(r'"(--[a-z-]+)"', ["c-examples/convert.c"], id="flags of convert"),
        pytest.param(r'Long\("([a-z-]+)"\)', ["chat/src/main.rs"], id="flags of chat"),
    ],
)
def test_settings_and_flags(release, expression, patterns):
    before = found(release.root, expression, *patterns)
    assert before and before - found(ROOT, expression, *patterns) == set()
