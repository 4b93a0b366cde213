# Bare-metal Cortex-M, with arm-none-eabi-gcc. CORTEX_M_FLAGS picks the core; the default is an M4 with its FPU.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(CORTEX_M_FLAGS "-mcpu=cortex-m4 -mfloat-abi=hard" CACHE STRING "The core and its float ABI")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CORTEX_M_FLAGS)
set(CMAKE_C_FLAGS_INIT "-mthumb ${CORTEX_M_FLAGS}")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT}")
