"""An earlier release's sources from git's history, with today's archives where its Makefile would build its own."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ["LIBTENSOR_BUILD"])
RELEASES = tomllib.loads((HERE / "releases.toml").read_text())
M4 = "thumbv7em-none-eabihf"
ARCHIVES = ["libtensor.a", f"{M4}/libtensor.a", f"{M4}/defmt/libtensor.a"]
# An earlier Makefile must not install its own versions of these.
INSTALLED = ["python-test", "packages-examples", "packages-firmware"]


def run(*command, cwd=ROOT, **variables):
    """The standard output of a command that must succeed."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def fetch_if_missing(commit):
    is_there = subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True, check=False)
    if is_there.returncode and run("git", "rev-parse", "--is-shallow-repository").strip() == "true":
        run("git", "fetch", "--quiet", "--unshallow")


class Release:
    def __init__(self, version):
        commit, self.left_out = RELEASES[version]["commit"], RELEASES[version]["left_out"]
        self.version, self.root = version, BUILD / "releases" / version
        self.build = self.root / "build"
        fetch_if_missing(commit)
        shutil.rmtree(self.root, ignore_errors=True)
        (self.build / M4 / "defmt").mkdir(parents=True)
        run("git", "archive", f"--output={self.root}/sources.tar", commit)
        run("tar", "-xf", "sources.tar", cwd=self.root)
        for name in [*ARCHIVES, f"{M4}/defmt/defmt.x"]:
            (self.build / name).symlink_to(BUILD / name)
        for name in self.left_out:
            path, _, numbers = name.split()[0].partition(":")
            assert (self.root / path).exists(), f"{version} has no {path} to leave out"
            if numbers:
                lines = (self.root / path).read_text().split("\n")
                first, _, last = numbers.partition("-")
                for number in range(int(first), int(last or first) + 1):
                    lines[number - 1] = ""
                (self.root / path).write_text("\n".join(lines))

    def files(self, *patterns):
        """Those that are not left out, relative to the release's root."""
        found = [path.relative_to(self.root) for pattern in patterns for path in self.root.glob(pattern)]
        assert found, patterns
        return sorted(path for path in found if str(path) not in self.left_out)

    def parts_left_out(self, path):
        return [name.split()[1] for name in self.left_out if name.startswith(f"{path} ")]

    def make(self, *arguments):
        """Runs the release's own Makefile."""
        given = [f"--old-file={name}" for name in [*(f"build/{name}" for name in ARCHIVES), *INSTALLED]]
        settings = ["BUILD=build", "CFLAGS=-O0", "CXXFLAGS=-O0", "CARGO=false"]
        return run("make", "--silent", "--keep-going", *given, *settings, *arguments, cwd=self.root)
