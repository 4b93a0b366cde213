"""Building from source inside another project, with CMake and with Cargo."""

import shutil
import subprocess
import uuid

import pytest
from outside import (
    BUILD,
    CARGO_DIR,
    PROFILE,
    ROOT,
    VERSION,
    assert_sees_a_cat,
    cmake,
    run,
    save_scaling_model,
)

# Builds of the checkout itself reuse what make has built.
CHECKOUT = {"SOURCE_DIR": ROOT, "LIBTENSOR_CARGO_DIR": CARGO_DIR}
CORTEX_M = ROOT / "cmake/toolchains/cortex-m.cmake"


@pytest.fixture
def cargo_dir(monkeypatch):
    """Builds of a copy share their dependencies with the checkout's, and are not optimised."""
    monkeypatch.setenv("CARGO_BUILD_BUILD_DIR", str(CARGO_DIR))
    monkeypatch.setenv("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
    monkeypatch.setenv("CARGO_PROFILE_DEV_DEBUG", "false")
    monkeypatch.setenv("CARGO_PROFILE_DEV_PANIC", "abort")
    monkeypatch.setenv("CARGO_INCREMENTAL", "0")
    return CARGO_DIR / "outside"


def test_add_subdirectory(consumer):
    assert_sees_a_cat(cmake(consumer, "classify", LIBTENSOR_PROFILE=PROFILE, **CHECKOUT) / "classify")


def test_a_model_is_compiled_again_when_it_changes(consumer):
    for factor, printed in [(2, "246\n"), (3, "369\n")]:
        settings = {"MODEL": save_scaling_model(consumer, factor), "LIBTENSOR_PROFILE": PROFILE}
        assert run(cmake(consumer, "scale", **settings, **CHECKOUT) / "scale") == printed


def test_fetch_content(consumer, repository, cargo_dir):
    settings = {"GIT_URL": repository.as_uri(), "LIBTENSOR_PROFILE": "dev", "LIBTENSOR_CARGO_DIR": cargo_dir}
    assert_sees_a_cat(cmake(consumer, "classify", **settings) / "classify", device="opencl")


def test_toolchain_file_for_aarch64(consumer):
    toolchain = ROOT / "cmake/toolchains/aarch64-linux-gnu.cmake"
    output = cmake(consumer, "add", CMAKE_TOOLCHAIN_FILE=toolchain, LIBTENSOR_PROFILE="dev", **CHECKOUT)
    assert run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", output / "add") == "3 5 7\n"


def firmware_output(consumer, main, **settings):
    """The bytes that a program for the Cortex-M4 writes."""
    output = cmake(consumer, "program", CMAKE_TOOLCHAIN_FILE=CORTEX_M, FIRMWARE_MAIN=main, **settings)
    qemu = "timeout 60 qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -net none"
    return subprocess.check_output([*qemu.split(), "-semihosting", "-kernel", output / "program"])


def test_toolchain_file_for_cortex_m(consumer):
    assert b"of 360 right" in firmware_output(consumer, "firmware/digits.c", **CHECKOUT)


def test_a_model_is_compiled_into_firmware(consumer):
    settings = {"MODEL": save_scaling_model(consumer, 2), "LIBTENSOR_COMMAND": BUILD / "tensor"}
    assert firmware_output(consumer, "scale.c", **settings, **CHECKOUT) == b"246\n"


def test_softfp_gets_an_archive_that_uses_the_fpu(consumer, monkeypatch):
    monkeypatch.setenv("CARGO_BUILD_BUILD_DIR", str(CARGO_DIR))
    flags = "-mcpu=cortex-m4 -mfloat-abi=softfp"
    settings = CHECKOUT | {"CORTEX_M_FLAGS": flags, "LIBTENSOR_CARGO_DIR": CARGO_DIR / "cortex-m4"}
    assert b"of 360 right" in firmware_output(consumer, "firmware/digits.c", **settings)
    assert "vmla.f32" in run("arm-none-eabi-objdump", "-d", consumer / "out/program")


def test_the_defmt_option_links_a_program_that_logs(consumer, monkeypatch):
    monkeypatch.setenv("CARGO_BUILD_BUILD_DIR", str(CARGO_DIR))
    settings = CHECKOUT | {"LIBTENSOR_DEFMT": "ON", "LIBTENSOR_CARGO_DIR": CARGO_DIR / "defmt"}
    assert firmware_output(consumer, ROOT / "tests/firmware/log.c", **settings)
    assert " .defmt " in run("readelf", "--sections", consumer / "out/program")


def test_cargo_package(repository, cargo_dir, tmp_path, monkeypatch):
    # Cargo checks the packages against each other through a registry in its build folder, and keeps for good
    # what it unpacks from there. Under a new name, that registry cannot serve an earlier run's sources.
    build_dir = tmp_path / uuid.uuid4().hex
    build_dir.symlink_to(CARGO_DIR)
    monkeypatch.setenv("CARGO_BUILD_BUILD_DIR", str(build_dir))
    run("cargo", "package", "--workspace", "--locked", "--target-dir", cargo_dir, cwd=repository)
    for name in [
        "libtensor",
        "libtensor-core",
        "libtensor-opencl",
        "libtensor-models",
        "libtensor-ffi",
        "libtensor-cli",
    ]:
        listing = run("tar", "-tf", cargo_dir / f"package/{name}-{VERSION}.crate")
        assert "LICENSE-MIT" in listing and "LICENSE-APACHE" in listing


def test_git_dependency(consumer, repository, cargo_dir):
    (consumer / "Cargo.toml").write_text(f"""
        package = {{ name = "consumer", edition = "2024" }}
        bin = [{{ name = "add", path = "add.rs" }}]
        dependencies.libtensor.git = "{repository.as_uri()}"
    """)
    shutil.copy(repository / "Cargo.lock", consumer)
    assert run("cargo", "run", "--target-dir", cargo_dir, cwd=consumer) == "[3.0, 5.0, 7.0]\n"
