"""The `tensor` command's help, completions and manual page."""

import re
import shlex
import subprocess

import pytest
from binding import BUILD


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def tensor(*arguments):
    return output(BUILD / "tensor", *arguments)


@pytest.fixture(scope="module")
def helps():
    """Each subcommand's help."""
    names = re.findall(r"^  (\w+)", tensor("--help").split("Commands:")[1].split("\n\n")[0], re.MULTILINE)
    assert len(names) >= 8
    return {name: tensor("help", name) for name in names if name != "help"}


def options_of(text):
    return set(re.findall(r"^ +--([a-z-]+)", text, re.MULTILINE))


def test_the_examples_are_command_lines_that_it_takes(helps, tmp_path):
    text = "".join([tensor("--help"), *helps.values()])
    examples = re.findall(r"^  (?:\S+=\S+ |source <\()?tensor (.*?)(?:$|  |\)| \|)", text, re.MULTILINE)
    assert len(examples) >= 15
    for example in examples:
        # With no files and no driver, each ends at once.
        command, hidden = [BUILD / "tensor", *shlex.split(example)], {"OPENCL_DYLIB_PATH": "no-such.so"}
        result = subprocess.run(
            command, cwd=tmp_path, env=hidden, check=False, capture_output=True, text=True
        )
        assert not re.search("^error:|there is no op", result.stderr), example


def test_the_help_names_the_guides_environment_variables(pytestconfig):
    table = (pytestconfig.rootpath / "docs/guide.md").read_text().split("| variable |")[1].split("\n\n")[0]
    listed = re.findall(r"^  ([A-Z_]+)  ", tensor("--help"), re.MULTILINE)
    assert listed == re.findall(r"^\| `(\w+)`", table, re.MULTILINE)


@pytest.mark.parametrize("name", ["run", "compile"])
def test_the_docs_have_every_option(helps, pytestconfig, name):
    page = (pytestconfig.rootpath / "docs/models.md").read_text()
    table = page.split(f"| option of `{name}` |")[1].split("\n\n")[0]
    assert set(re.findall(r"^\| `--([a-z-]+)", table, re.MULTILINE)) == options_of(helps[name])


def test_the_manual_has_every_option_and_example(helps):
    page = tensor("manual").replace("\\-", "-")
    for name, text in helps.items():
        section = page.split(f'.SH "TENSOR {name.upper()}"')[1].split("\n.SH ")[0]
        wanted = [f"--{option}" for option in options_of(text)] + re.findall(r"\n  (tensor .*)", text)
        assert [words for words in wanted if words not in section] == []


@pytest.mark.parametrize("shell", ["bash", "elvish", "fish", "powershell", "zsh"])
def test_completions_have_every_option(helps, shell):
    words = set(re.findall(r"\w[\w-]*", tensor("completions", shell)))
    assert set(helps).union(*map(options_of, helps.values())) <= words


def test_completions_offer_no_option_that_the_help_lacks(helps):
    offered = set(re.findall(r" --([a-z-]+)", tensor("completions", "bash")))
    assert offered == {"help", "version"}.union(*map(options_of, helps.values()))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tensor ins", ["inspect"]),
        ("tensor run --pr", ["--profile", "--precision"]),
        ("tensor run --device ", ["auto", "host", "opencl"]),
        ("tensor check --report no", ["notes.txt"]),
    ],
)
def test_bash_completes(line, offered, tmp_path):
    (tmp_path / "notes.txt").touch()
    words = line.split(" ")
    script = f"""{tensor("completions", "bash")}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _tensor tensor {shlex.join([words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}"
    """
    assert output("bash", input=script, cwd=tmp_path).split() == offered
