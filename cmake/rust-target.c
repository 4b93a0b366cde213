/* Compiled, never run: RustTarget.cmake reads the strings out of the object. */
#ifdef __ARM_PCS_VFP
#define EABI "eabihf"
#else
#define EABI "eabi"
#endif

#ifdef __linux__
#include <limits.h> /* defines __GLIBC__ */
#ifdef __GLIBC__
#define LINUX "-unknown-linux-gnu"
#else
#define LINUX "-unknown-linux-musl"
#endif
#endif

const char rust_target[] = "libtensor-target="
#if defined(__ANDROID__)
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
#elif defined(__ARM_ARCH_8M_MAIN__)
    "thumbv8m.main-none-" EABI
#elif __riscv_xlen == 32 && defined(__riscv_float_abi_soft) && defined(__riscv_atomic) && defined(__riscv_compressed)
    "riscv32imac-unknown-none-elf"
#endif
    ;

#if defined(__ARM_FP) && __ARM_ARCH_PROFILE == 'M'
#define HAS_DOUBLE_FPU (__ARM_FP & 8)

/* Rust's soft-float targets use an FPU only when they are given a core that has one, and its hard-float
 * targets only single precision. A Cortex-M7 with single precision runs the Cortex-M4's code. */
const char rustflags[] = "libtensor-rustflags="
#if defined(__ARM_ARCH_7EM__) && HAS_DOUBLE_FPU
    "-Ctarget-cpu=cortex-m7"
#elif defined(__ARM_PCS_VFP)
#elif defined(__ARM_ARCH_7EM__)
    "-Ctarget-cpu=cortex-m4"
#elif defined(__ARM_ARCH_8M_MAIN__) && defined(__ARM_FEATURE_DSP)
    "-Ctarget-cpu=cortex-m33"
#elif defined(__ARM_ARCH_8M_MAIN__)
    "-Ctarget-cpu=cortex-m33 -Ctarget-feature=-dsp"
#endif
    ;
#endif

const char unused[] = "libtensor-unused="
#if defined(__riscv_flen) || defined(__riscv_zfinx) || \
    (defined(__linux__) && defined(__arm__) && defined(__ARM_FP) && !defined(__ARM_PCS_VFP))
    ", the FPU"
#endif
#if defined(__ARM_ARCH_8M_MAIN__) && HAS_DOUBLE_FPU
    ", the FPU's double precision"
#endif
#ifdef __ARM_FEATURE_MVE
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
