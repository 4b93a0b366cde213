/* Compiled, never run: RustTarget.cmake reads the string out of the object. */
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

const char rust_target[] = "rust-target="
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
