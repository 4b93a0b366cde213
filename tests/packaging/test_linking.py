"""The archive and the headers as neighbours of other people's code."""

import re

import pytest
from outside import BUILD, ROOT, SYSTEM_LIBRARIES, run

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT}/include"]


@pytest.mark.parametrize(
    ("library", "table"), [("libtensor.a", "--extern-only"), ("libtensor.so", "--dynamic")]
)
def test_exports_are_the_headers_functions(library, table, tmp_path):
    run("gcc", "-fsyntax-only", "-aux-info", tmp_path / "declared", "-x", "c", ROOT / "include/tensor.h")
    declared = set(re.findall(r"extern .*?\b(tensor_\w+) \(", (tmp_path / "declared").read_text()))
    exported = set(run("nm", table, "--defined-only", "--just-symbols", BUILD / library).split())
    assert exported == {name for name in declared if not name.startswith("tensor_port_")}


@pytest.mark.parametrize("ours_first", [True, False])
def test_beside_libm_and_another_rust_archive(consumer, ours_first):
    other, program = consumer / "libother.a", consumer / "neighbours"
    run("rustc", "--crate-type=staticlib", "-Cpanic=abort", "-Clto", consumer / "other.rs", "-o", other)
    ours = BUILD / "libtensor.a"
    # libm stands before the other archive, which is not sealed and would take sqrt over itself.
    archives = [ours, "-lm", other] if ours_first else ["-lm", other, ours]
    run(
        "gcc", *STRICT, "-fno-builtin", consumer / "neighbours.c", "-o", program, *archives, *SYSTEM_LIBRARIES
    )
    assert run(program) == "other 42, sqrt sets errno 1, fmod sets errno 1, libtensor 3\n"


def test_a_program_that_opens_no_model_links_no_importer(consumer):
    archive, program = BUILD / "libtensor.a", consumer / "add"
    run("gcc", *STRICT, consumer / "add.c", "-o", program, "-Wl,--gc-sections", archive, *SYSTEM_LIBRARIES)
    for op in (b"QLinearConv", b"TFLite_Detection_PostProcess"):
        assert op in archive.read_bytes() and op not in program.read_bytes()


@pytest.mark.parametrize("enums", ["-fno-short-enums", "-fshort-enums"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("standard", ["c99", "c11", "c++17"])
def test_the_headers_compile(compiler, standard, enums, consumer):
    if standard == "c++17":
        source = consumer / "both.cpp"
        source.write_text('#include "tensor.hpp"\n#include "add.c"\n')
        run(
            compiler,
            f"-std={standard}",
            enums,
            *STRICT,
            "-fno-exceptions",
            "-fno-rtti",
            "-fsyntax-only",
            source,
        )
    else:
        run(
            compiler,
            f"-std={standard}",
            enums,
            *STRICT,
            "-Wstrict-prototypes",
            "-fsyntax-only",
            consumer / "add.c",
        )


def test_short_enums_change_no_layout(consumer):
    layouts = [
        "clang",
        "-fsyntax-only",
        "-Xclang",
        "-fdump-record-layouts-complete",
        "-x",
        "c",
        "include/tensor.h",
    ]
    usual = run(*layouts, "-fno-short-enums")
    assert "tensor_config" in usual and run(*layouts, "-fshort-enums") == usual
    program = consumer / "add"
    run(
        "gcc",
        *STRICT,
        "-fshort-enums",
        consumer / "add.c",
        "-o",
        program,
        BUILD / "libtensor.a",
        *SYSTEM_LIBRARIES,
    )
    assert run(program) == "3 5 7\n"
