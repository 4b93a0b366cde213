"""CMake's choice of a Rust target and its flags, from the C compiler's flags."""

import re

import pytest
from outside import ROOT, attempt, run

# What shows in the assembly of consumer/hardware.rs, if Rust uses each kind of hardware.
INSTRUCTIONS = {
    "fpu": r"vmul\.f32\s+s|fmul\.s",
    "double": r"vmul\.f64",
    "dsp": r"\bqadd\b",
    "helium": r"vmul\.i32\s+q",
    "float-helium": r"vadd\.f32\s+q|vmul\.f32\s+q",
}
V7, V8 = "thumbv7em-none-eabi", "thumbv8m.main-none-eabi"


def configure(folder, flags):
    toolchain, variable = ("riscv32", "RISCV_FLAGS") if "rv32" in flags else ("cortex-m", "CORTEX_M_FLAGS")
    toolchain_file = ROOT / f"cmake/toolchains/{toolchain}.cmake"
    return attempt("cmake", "-B", folder, f"-DCMAKE_TOOLCHAIN_FILE={toolchain_file}", f"-D{variable}={flags}")


@pytest.mark.parametrize(
    ("flags", "target", "hardware"),
    [
        ("-mcpu=cortex-m0plus", "thumbv6m-none-eabi", ""),
        ("-mcpu=cortex-m4 -mfloat-abi=soft", V7, "dsp"),
        ("-mcpu=cortex-m4 -mfloat-abi=softfp -flto", V7, "dsp fpu"),
        ("-mcpu=cortex-m7 -mfloat-abi=softfp -mfpu=fpv5-sp-d16", V7, "dsp fpu"),
        ("-mcpu=cortex-m7 -mfloat-abi=softfp", V7, "dsp fpu double"),
        ("-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16", V7 + "hf", "dsp fpu double"),
        ("-mcpu=cortex-m33 -mfloat-abi=soft", V8, "dsp"),
        ("-mcpu=cortex-m33 -mfloat-abi=softfp", V8, "dsp fpu"),
        ("-mcpu=cortex-m33 -mfloat-abi=hard", V8 + "hf", "dsp fpu"),
        ("-mcpu=cortex-m33+nodsp -mfloat-abi=soft", V8, ""),
        ("-mcpu=cortex-m33+nodsp -mfloat-abi=softfp", V8, "fpu"),
        ("-mcpu=cortex-m33+nodsp -mfloat-abi=hard", V8 + "hf", "fpu"),
        ("-mcpu=cortex-m55 -mfloat-abi=soft", V8, "dsp"),
        ("-mcpu=cortex-m55 -mfloat-abi=softfp", V8, "dsp fpu double helium float-helium"),
        ("-mcpu=cortex-m55 -mfloat-abi=hard", V8 + "hf", "dsp fpu double helium float-helium"),
        ("-mcpu=cortex-m55+nomve.fp -mfloat-abi=hard", V8 + "hf", "dsp fpu double helium"),
        ("-march=armv8.1-m.main+mve.fp -mfloat-abi=hard", V8 + "hf", "dsp fpu helium float-helium"),
        ("-march=armv8.1-m.main+mve+fp -mfloat-abi=hard", V8 + "hf", "dsp fpu helium"),
        ("-march=rv32imc -mabi=ilp32", "riscv32imc-unknown-none-elf", ""),
        ("-march=rv32imac -mabi=ilp32", "riscv32imac-unknown-none-elf", ""),
        ("-march=rv32imafc -mabi=ilp32", "riscv32imac-unknown-none-elf", "fpu"),
        ("-march=rv32imafc -mabi=ilp32f", "riscv32imafc-unknown-none-elf", "fpu"),
    ],
)
def test_rust_uses_the_hardware_that_the_compiler_may_and_no_other(tmp_path, flags, target, hardware):
    result = configure(tmp_path, flags)
    chosen, *rustflags = re.findall("building for (.*)", result.stdout)[0].split()
    assert chosen == target and "will not use" not in result.stderr

    rustflags += [f"--sysroot={folder}" for folder in run("scripts/sysroot.sh", target).splitlines()]
    source = "tests/packaging/consumer/hardware.rs"
    assembly = run("rustc", "--target", target, *rustflags, "-O", "--emit=asm=-", source)
    assert {name for name, form in INSTRUCTIONS.items() if re.search(form, assembly)} == set(hardware.split())


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-mcpu=cortex-m55+nomve -mfloat-abi=hard", "-eabihf -Ctarget-cpu=cortex-m33\n"),
        ("-mcpu=cortex-m55+nomve -mfloat-abi=hard", "will not use: the FPU's double precision."),
        ("-mcpu=cortex-m55+nofp -mfloat-abi=softfp", "=cortex-m33 -Ctarget-feature=-fpregs\n"),
        ("-mcpu=cortex-m55+nofp -mfloat-abi=softfp", "will not use: Helium."),
        ("-march=rv32imac_zfinx -mabi=ilp32", "will not use: the FPU."),
        ("-mcpu=cortex-m55+nofp -mfloat-abi=hard", "knows no Rust target"),
        ("-mcpu=cortex-r5", "knows no Rust target"),
        ("-march=rv32iac -mabi=ilp32", "knows no Rust target"),
        ("-march=rv32imafdc -mabi=ilp32d", "knows no Rust target"),
    ],
)
def test_what_rust_lacks_is_named(tmp_path, flags, said):
    result = configure(tmp_path, flags)
    assert said in result.stdout + result.stderr
