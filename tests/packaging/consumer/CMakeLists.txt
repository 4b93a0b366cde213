# A user's project, which gets libtensor from SOURCE_DIR, from GIT_URL or else from an installation.
cmake_minimum_required(VERSION 3.19)
project(consumer C)

if(SOURCE_DIR)
  add_subdirectory(${SOURCE_DIR} libtensor)
elseif(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(libtensor GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(libtensor)
else()
  find_package(libtensor ${WANTED_VERSION} REQUIRED)
endif()

if(CMAKE_SYSTEM_NAME STREQUAL Generic)
  add_executable(program ${FIRMWARE_MAIN} firmware/accelerator.c firmware/board/board.c)
  target_compile_options(program PRIVATE -Os -ffreestanding -Wa,-I${PROJECT_SOURCE_DIR}/firmware)
  target_include_directories(program PRIVATE firmware)
  target_link_options(program PRIVATE -nostdlib
    LINKER:--defsym=boot_origin=0,--defsym=flash_origin=0,--defsym=flash_bytes=4M
    LINKER:--defsym=ram_origin=0x20000000,--defsym=ram_bytes=256K,--defsym=stack_bytes=16K
    -T${PROJECT_SOURCE_DIR}/firmware/board/board.ld)
  target_link_libraries(program libtensor::tensor gcc)
  if(MODEL)
    libtensor_compile_model(program net ${MODEL} --shape length=3)
  endif()
  return()
endif()

if(MODEL)
  add_executable(scale scale.c)
  target_link_libraries(scale libtensor::tensor)
  libtensor_compile_model(scale net ${MODEL} --shape length=3)
endif()

add_executable(classify classify.c)
target_link_libraries(classify libtensor::tensor)
add_executable(add add.c)
target_link_libraries(add libtensor::tensor)
if(TARGET libtensor::shared)
  add_executable(classify_shared classify.c)
  target_link_libraries(classify_shared libtensor::shared m)
endif()
