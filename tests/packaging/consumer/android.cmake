# Stands for the NDK's toolchain file: its compiler and tools, without its C library.
set(CMAKE_SYSTEM_NAME Android)
# With this version, CMake looks for no NDK itself.
set(CMAKE_SYSTEM_VERSION 1)
set(CMAKE_C_COMPILER clang)
set(CMAKE_C_COMPILER_TARGET ${TRIPLE})
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TRIPLE)
find_program(CMAKE_OBJCOPY llvm-objcopy REQUIRED)
