"""Copies of the project and of its packages, outside the checkout."""

import shutil

import pytest
from outside import BUILD, ROOT, VERSION, run


@pytest.fixture(scope="session")
def moved_tarball(tmp_path_factory):
    """The tarball's contents, under another name than the one they were packed with."""
    folder = tmp_path_factory.mktemp("tarball")
    machine = run("rustc", "--print", "host-tuple").strip()
    run("tar", "-xf", BUILD / f"libtensor-{VERSION}-{machine}.tar.gz", "-C", folder)
    (unpacked,) = folder.iterdir()
    return unpacked.rename(folder / "moved here")


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A new git repository with the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("git") / "libtensor"
    ignore = shutil.ignore_patterns(".*", "build", "target", "__pycache__")
    shutil.copytree(ROOT, folder, symlinks=True, ignore=ignore)
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "The working tree"]):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture
def consumer(tmp_path):
    """A user's project, with the classifier and the firmware example as its sources."""
    folder = tmp_path / "consumer"
    shutil.copytree(ROOT / "c-examples", folder)
    shutil.copytree(ROOT / "tests/packaging/consumer", folder, dirs_exist_ok=True)
    return folder
