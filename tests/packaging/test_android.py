"""What can be tried of a build for Android without the NDK."""

import re

import pytest
from outside import CARGO_DIR, PROFILE, ROOT, SYSTEM_LIBRARIES, run


@pytest.mark.parametrize(
    ("triple", "target"),
    [
        ("aarch64-none-linux-android24", "aarch64-linux-android"),
        ("armv7-none-linux-androideabi24", "armv7-linux-androideabi"),
        ("x86_64-none-linux-android24", "x86_64-linux-android"),
        ("i686-none-linux-android24", "i686-linux-android"),
    ],
)
def test_cmake_picks_the_abis_target_and_links_no_libpthread(consumer, triple, target):
    output = consumer / "out"
    settings = [
        f"-DCMAKE_TOOLCHAIN_FILE={consumer}/android.cmake",
        f"-DTRIPLE={triple}",
        f"-DSOURCE_DIR={ROOT}",
    ]
    said = run("cmake", "-S", consumer, "-B", output, "-G", "Unix Makefiles", *settings)
    assert re.findall("building for (.*)", said) == [target]
    assert re.findall(r" -l\w+", (output / "CMakeFiles/add.dir/link.txt").read_text()) == [" -ldl", " -lm"]


def test_llvms_tools_seal_an_archive(consumer):
    unsealed = CARGO_DIR / ("debug" if PROFILE == "dev" else PROFILE) / "libtensor.a"
    ours, other, program = consumer / "libtensor.a", consumer / "libother.a", consumer / "neighbours"
    run("scripts/seal.sh", unsealed, ours, "llvm-")
    exported = run("nm", "--extern-only", "--defined-only", "--just-symbols", ours).split()
    assert exported and all(name.startswith("tensor_") for name in exported)
    run("rustc", "--crate-type=staticlib", "-Cpanic=abort", consumer / "other.rs", "-o", other)
    inputs = [consumer / "neighbours.c", "-lm", other, ours, *SYSTEM_LIBRARIES]
    run(
        "gcc",
        f"-I{ROOT}/include",
        "-fno-builtin",
        "-fuse-ld=lld",
        "-Wl,--gc-sections",
        *inputs,
        "-o",
        program,
    )
    assert run(program) == "other 42, sqrt sets errno 1, fmod sets errno 1, libtensor 3\n"
