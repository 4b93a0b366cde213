/* Compiled, never run: RustTarget.cmake reads the strings out of the object. */
#ifdef __ARM_PCS_VFP
#define EABI "eabihf"
#else
#define EABI "eabi"
#endif

#if defined(__ARM_ARCH_8M_MAIN__) || defined(__ARM_ARCH_8_1M_MAIN__)
#define ARMV8M_MAIN
#endif
#if __riscv_xlen == 32 && !defined(__riscv_32e) && defined(__riscv_mul) && defined(__riscv_compressed)
#define RV32IMC
#endif

#if defined(__linux__) && !defined(__ANDROID__)
#include <limits.h> /* defines __GLIBC__ */
#ifdef __GLIBC__
#define LINUX "-unknown-linux-gnu"
#else
#define LINUX "-unknown-linux-musl"
#endif
#endif

const char rust_target[] = "libtensor-target="
#if defined(__ANDROID__) && defined(__aarch64__)
    "aarch64-linux-android"
#elif defined(__ANDROID__) && defined(__x86_64__)
    "x86_64-linux-android"
#elif defined(__ANDROID__) && defined(__arm__) && __ARM_ARCH >= 7
    "armv7-linux-androideabi"
#elif defined(__ANDROID__) && defined(__i386__)
    "i686-linux-android"
#elif defined(__ANDROID__)
#elif defined(__linux__) && defined(__aarch64__)
    "aarch64" LINUX
#elif defined(__linux__) && defined(__x86_64__)
    "x86_64" LINUX
#elif defined(__linux__) && defined(__arm__) && __ARM_ARCH >= 7
    "armv7" LINUX EABI
#elif defined(__linux__)
#elif defined(__ARM_ARCH_6M__)
    "thumbv6m-none-eabi"
#elif defined(__ARM_ARCH_7M__)
    "thumbv7m-none-eabi"
#elif defined(__ARM_ARCH_7EM__)
    "thumbv7em-none-" EABI
#elif defined(__ARM_ARCH_8M_BASE__)
    "thumbv8m.base-none-eabi"
#elif defined(__ARM_PCS_VFP) && !defined(__ARM_FP)
    /* Helium without an FPU. Rust's hard-float library needs one. */
#elif defined(ARMV8M_MAIN)
    "thumbv8m.main-none-" EABI
#elif defined(RV32IMC) && defined(__riscv_float_abi_single) && defined(__riscv_atomic)
    "riscv32imafc-unknown-none-elf"
#elif defined(RV32IMC) && defined(__riscv_float_abi_soft) && defined(__riscv_atomic)
    "riscv32imac-unknown-none-elf"
#elif defined(RV32IMC) && defined(__riscv_float_abi_soft)
    "riscv32imc-unknown-none-elf"
#endif
    ;

#define HAS_DOUBLE_FPU (__ARM_FP & 8)
/* LLVM cannot compile a saturating cast of a float for Helium without an FPU. */
#define USES_HELIUM (__ARM_FEATURE_MVE && __ARM_FP)
#define HAS_FLOAT_HELIUM (__ARM_FEATURE_MVE & 2)

/* Rust's targets have no Helium, on Armv8-M no DSP extension, and an FPU only for a hard-float ABI. Naming a core adds all
 * that it can have, so what this one lacks is taken away again. A Cortex-M85 runs the Cortex-M55's code, a Cortex-M55
 * without Helium the Cortex-M33's, and a Cortex-M7 with single precision the Cortex-M4's. */
const char rustflags[] = "libtensor-rustflags="
#if USES_HELIUM
    "-Ctarget-cpu=cortex-m55"
#if !HAS_DOUBLE_FPU && !HAS_FLOAT_HELIUM
    " -Ctarget-feature=-fp64,-mve.fp"
#elif !HAS_DOUBLE_FPU
    " -Ctarget-feature=-fp64"
#elif !HAS_FLOAT_HELIUM
    " -Ctarget-feature=-mve.fp"
#endif
#elif defined(ARMV8M_MAIN) && defined(__ARM_FEATURE_DSP)
    "-Ctarget-cpu=cortex-m33"
#if !defined(__ARM_FP)
    " -Ctarget-feature=-fpregs"
#endif
#elif defined(__ARM_ARCH_7EM__) && HAS_DOUBLE_FPU
    "-Ctarget-cpu=cortex-m7"
#elif defined(__ARM_PCS_VFP)
#elif defined(ARMV8M_MAIN) && defined(__ARM_FP)
    "-Ctarget-cpu=cortex-m33 -Ctarget-feature=-dsp"
#elif defined(__ARM_ARCH_7EM__) && defined(__ARM_FP)
    "-Ctarget-cpu=cortex-m4"
#elif defined(RV32IMC) && defined(__riscv_flen) && defined(__riscv_float_abi_soft)
    "-Ctarget-feature=+f"
#endif
    ;

const char unused[] = "libtensor-unused="
#if defined(__riscv_zfinx) || (defined(LINUX) && defined(__arm__) && defined(__ARM_FP) && !defined(__ARM_PCS_VFP))
    ", the FPU"
#endif
#if defined(ARMV8M_MAIN) && HAS_DOUBLE_FPU && !USES_HELIUM
    ", the FPU's double precision"
#endif
#if defined(__ARM_FEATURE_MVE) && !USES_HELIUM
    ", Helium"
#endif
#if defined(__arm__) && defined(__ARM_NEON) && !(defined(__linux__) && defined(__ARM_PCS_VFP))
    ", NEON"
#endif
#ifdef __ARM_FEATURE_SVE
    ", SVE"
#endif
#ifdef __riscv_vector
    ", the vector extension"
#endif
    ;
