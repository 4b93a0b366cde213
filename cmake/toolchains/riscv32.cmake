# Bare-metal 32-bit RISC-V, with riscv64-unknown-elf-gcc. RISCV_FLAGS picks the core; the default is RV32IMAC.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR riscv32)
set(CMAKE_C_COMPILER riscv64-unknown-elf-gcc)
set(CMAKE_CXX_COMPILER riscv64-unknown-elf-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(RISCV_FLAGS "-march=rv32imac -mabi=ilp32" CACHE STRING "The core's extensions and its ABI")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RISCV_FLAGS)
set(CMAKE_C_FLAGS_INIT "${RISCV_FLAGS}")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT}")
