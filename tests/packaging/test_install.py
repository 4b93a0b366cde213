"""`make install`, the tarball and the .deb, with the classifier as their consumer."""

import re
import shlex

import numpy as np
import onnx
import pytest
from graphs import graph, model_of, node, port
from outside import BUILD, ROOT, VERSION, assert_sees_a_cat, attempt, cmake, run, save_scaling_model


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_install_and_uninstall_within_destdir(tmp_path, consumer):
    stage, libdir = tmp_path / "a stage", "lib/x86_64-linux-gnu"
    settings = [f"DESTDIR={stage}", "PREFIX=/opt/tensor", f"LIBDIR={libdir}"]
    run("make", "install", *settings)
    libraries = [
        "cmake/libtensor/CompileModel.cmake",
        "cmake/libtensor/libtensorConfig.cmake",
        "cmake/libtensor/libtensorConfigVersion.cmake",
        "libtensor.a",
        "libtensor.so",
        "libtensor.so.0",
        f"libtensor.so.{VERSION}",
        "pkgconfig/libtensor.pc",
    ]
    expected = ["bin/tensor"]
    expected += [f"include/{name}" for name in files_under(ROOT / "include")]
    expected += [f"{libdir}/{name}" for name in libraries]
    expected += [
        "share/bash-completion/completions/tensor",
        "share/doc/libtensor/LICENSE-APACHE",
        "share/doc/libtensor/LICENSE-MIT",
        "share/fish/vendor_completions.d/tensor.fish",
        "share/man/man1/tensor.1",
        "share/zsh/site-functions/_tensor",
    ]
    assert files_under(stage) == [f"opt/tensor/{name}" for name in expected]

    assert run(stage / "opt/tensor/bin/tensor", "--version") == f"tensor {VERSION}\n"

    lib = stage / "opt/tensor" / libdir
    flags = run("pkg-config", "--cflags", "libtensor", PKG_CONFIG_PATH=lib / "pkgconfig")
    run("gcc", "-fsyntax-only", consumer / "add.c", *shlex.split(flags))
    run("g++", "-fsyntax-only", consumer / "camera.cpp", *shlex.split(flags))
    assert run(cmake(consumer, "add", libtensor_DIR=lib / "cmake/libtensor") / "add") == "3 5 7\n"

    run("make", "uninstall", *settings)
    assert files_under(stage) == []


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config_finds_the_moved_tarball(moved_tarball, consumer, static):
    search = {"PKG_CONFIG_PATH": moved_tarball / "lib/pkgconfig"}
    assert run("pkg-config", "--modversion", "libtensor", **search).strip() == VERSION
    flags = run("pkg-config", "--cflags", "--libs", *["--static"] * static, "libtensor", **search)
    flags = flags.replace("-ltensor", "-l:libtensor.a") if static else flags + " -lm"
    program = consumer / "classify"
    run("gcc", consumer / "classify.c", "-o", program, *shlex.split(flags))
    assert ("libtensor.so.0" in run("readelf", "--dynamic", program)) != static
    assert_sees_a_cat(program, LD_LIBRARY_PATH=moved_tarball / "lib")


def test_the_tarballs_command_needs_nothing_else(moved_tarball, tmp_path):
    """It has no environment, so neither Rust nor the checkout is within its reach."""
    nodes, values = [node("Relu", "x", "y")], np.float32([-1, 2, -3, 4])
    onnx.save(model_of(graph(nodes, [port("x", shape=[4])], ["y"])), tmp_path / "relu.onnx")
    np.save(tmp_path / "x.npy", values)
    tensor = ["env", "--ignore-environment", moved_tarball / "bin/tensor"]
    run(*tensor, "run", "--device", "host", "relu.onnx", "x.npy", "y.npy", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.maximum(values, 0))
    run(*tensor, "compile", "relu.onnx", cwd=tmp_path)
    run("gcc", "-fsyntax-only", "-I", moved_tarball / "include", "relu.c", cwd=tmp_path)


def test_a_release_has_every_target_that_the_docs_name():
    targets = run("make", "package-targets").split()
    text = "".join((ROOT / "docs" / page).read_text() for page in ["install.md", "porting.md"])
    named = re.findall(r"^\| `((?:thumb|riscv|aarch64-|armv7-)\S+)` \|", text, re.MULTILINE)
    assert len(named) > 12 and set(named) <= set(targets)


def test_cmake_finds_the_moved_tarball(moved_tarball, consumer):
    output = cmake(
        consumer, "classify", "classify_shared", CMAKE_PREFIX_PATH=moved_tarball, WANTED_VERSION=VERSION
    )
    assert_sees_a_cat(output / "classify")
    assert_sees_a_cat(output / "classify_shared")


def test_cmake_compiles_a_model_with_the_tarballs_command(moved_tarball, consumer):
    model = save_scaling_model(consumer, 2)
    assert run(cmake(consumer, "scale", CMAKE_PREFIX_PATH=moved_tarball, MODEL=model) / "scale") == "246\n"


def test_cmake_refuses_an_older_release(moved_tarball, consumer):
    settings = [f"-DCMAKE_PREFIX_PATH={moved_tarball}", "-DWANTED_VERSION=0.999"]
    result = attempt("cmake", "-S", consumer, "-B", consumer / "out", *settings)
    assert result.returncode != 0 and f"version: {VERSION}" in result.stderr


def test_the_deb_holds_what_the_tarball_does(moved_tarball, tmp_path):
    architecture = run("dpkg", "--print-architecture").strip()
    deb = BUILD / f"libtensor-dev_{VERSION}_{architecture}.deb"
    run("dpkg-deb", "--extract", deb, tmp_path)
    (tmp_path / "usr/share/zsh/vendor-completions").rename(tmp_path / "usr/share/zsh/site-functions")
    run("diff", "--recursive", "--no-dereference", tmp_path / "usr", moved_tarball)
    assert "Inst libtensor-dev" in run("apt-get", "install", "--simulate", "--reinstall", deb)
