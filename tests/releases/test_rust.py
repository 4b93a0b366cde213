"""A release's Rust tests and examples, and the files that it wrote.

They are compiled by rustc against the libraries of today's `cargo test`: under Cargo, they would build the core again.
"""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from release import BUILD, HERE, run

CRATES = ["libtensor", "libtensor_core", "libc", "log", "postcard", "serde", "serde_json", "tempfile"]


@pytest.fixture(scope="session")
def flags():
    """What gives rustc and rustdoc today's crates."""
    command = [*shlex.split(os.environ["CARGO_TEST"]), "--test", "api", "--no-run", "--message-format=json"]
    messages = map(json.loads, run(*command).splitlines())
    built = {
        message["target"]["name"]: Path(message["filenames"][0])
        for message in messages
        if message["reason"] == "compiler-artifact" and message["target"]["kind"] == ["lib"]
    }
    externs = [f"--extern={name}={built[name]}" for name in CRATES]
    return ["--edition=2024", '--cfg=feature="serde"', f"-Ldependency={built['libtensor'].parent}", *externs]


def test_the_tests_of_the_safe_api(release, flags):
    for source in release.files("hosted/tests/*.rs", "hosted/tests/*/main.rs"):
        program, skipped = release.build / "rust-test", release.parts_left_out(source)
        run("rustc", "--test", *flags, source, "-o", program, cwd=release.root)
        printed = run(program, "--exact", *(f"--skip={name}" for name in skipped), cwd=release.root)
        assert re.search(rf"ok\. [1-9]\d* passed; .* {len(skipped)} filtered out", printed), printed


def test_the_language_model_compiles(release, flags):
    """With the tests' overflow checks and little optimisation, running it would take minutes."""
    check = ["rustc", "--emit=metadata", "--out-dir=build", *flags]
    run(*check, "--crate-type=lib", "--crate-name=chat", "chat/src/lib.rs", cwd=release.root)
    for source in release.files("chat/tests/*.rs"):
        chat = "--extern=chat=build/libchat.rmeta"
        run(*check, "--test", chat, source, cwd=release.root, CARGO_BIN_EXE_chat="chat")


def test_the_examples_in_the_docs(release, flags):
    comments = [
        "\n".join(re.findall(r"^//! ?(.*)", (release.root / source).read_text(), re.MULTILINE))
        for source in release.files("hosted/src/*.rs", "core/src/lib.rs")
    ]
    guide = re.findall(r"```rust\n.*?```", (release.root / "docs/guide.md").read_text(), re.DOTALL)
    (release.build / "examples.md").write_text("\n\n".join(comments + guide))
    printed = run("rustdoc", "--test", *flags, "examples.md", cwd=release.build)
    assert re.search(r"ok\. [1-9]\d* passed", printed), printed


@pytest.fixture(scope="session")
def files(flags):
    program = BUILD / "releases/files-program"
    program.parent.mkdir(exist_ok=True)
    run("rustc", "--deny=warnings", *flags, HERE / "files.rs", "-o", program)
    return program


def test_files_that_a_release_wrote_open(release, files):
    run(files, "check", HERE / "files" / release.version)


def test_files_for_the_next_release(files):
    for action in ["write", "check"]:
        run(files, action, BUILD / "releases/files")
