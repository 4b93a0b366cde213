# For add_subdirectory and FetchContent: builds the sealed archive with Cargo, as libtensor::tensor.
cmake_minimum_required(VERSION 3.19)
file(STRINGS Cargo.toml version REGEX "^version = \"" LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(libtensor VERSION ${version} LANGUAGES C)

set(LIBTENSOR_RUST_TARGET "" CACHE STRING "Rust target; empty means the one that suits the C compiler")
set(LIBTENSOR_PROFILE "" CACHE STRING "Cargo profile; empty means release, or firmware on bare metal")
set(LIBTENSOR_TOOL_PREFIX "" CACHE STRING "Prefix of a cross build's binutils, GNU's or LLVM's; empty means CMAKE_OBJCOPY's")
set(LIBTENSOR_CARGO_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
option(LIBTENSOR_VERBOSE "On bare metal, keep the texts of errors" OFF)
option(LIBTENSOR_DEFMT "On bare metal, log through defmt" OFF)
set(LIBTENSOR_DEFMT_LOG trace CACHE STRING "The most detailed level that defmt logs")

find_program(LIBTENSOR_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
if(NOT LIBTENSOR_CARGO)
  message(FATAL_ERROR "Building libtensor needs Rust: see https://rustup.rs")
endif()

include(cmake/RustTarget.cmake)
set(target "${LIBTENSOR_RUST_TARGET}")
set(rustflags "")
if(CMAKE_CROSSCOMPILING)
  libtensor_probe_compiler()
  if(NOT target AND NOT probed_target)
    message(FATAL_ERROR "libtensor knows no Rust target for ${CMAKE_C_COMPILER} with the flags "
      "'${CMAKE_C_FLAGS}'. Put -mcpu or -march in CMAKE_C_FLAGS, or set LIBTENSOR_RUST_TARGET.")
  elseif(NOT target OR target STREQUAL probed_target)
    set(target "${probed_target}")
    set(rustflags "${probed_rustflags}")
    if(probed_unused)
      message(WARNING "libtensor will not use: ${probed_unused}. Rust's ${target} leaves that out, "
        "so the host's ops are slower than this processor allows.")
    endif()
  endif()
endif()

set(cargo "${LIBTENSOR_CARGO}")
set(tools "${LIBTENSOR_TOOL_PREFIX}")
if(target)
  string(STRIP "${target} ${rustflags}" description)
  message(STATUS "libtensor: building for ${description}")
  set(cargo "LIBTENSOR_RUSTFLAGS=${rustflags}" "${PROJECT_SOURCE_DIR}/scripts/cross-cargo.sh" ${target})
  if(NOT tools)
    string(REGEX REPLACE "objcopy$" "" tools "${CMAKE_OBJCOPY}")
  endif()
endif()

if(target MATCHES "-none-")
  set(profile firmware)
  set(features --no-default-features)
  set(system_libraries "")
  if(LIBTENSOR_VERBOSE)
    list(APPEND features --features verbose)
  endif()
  if(LIBTENSOR_DEFMT)
    list(APPEND features --features defmt)
  endif()
else()
  set(profile release)
  set(features --no-default-features --features hosted)
  set(system_libraries -ldl -lm)
  # Android's threads are in its C library.
  if(NOT target MATCHES "-android")
    list(PREPEND system_libraries -lpthread)
  endif()
endif()
if(LIBTENSOR_PROFILE)
  set(profile ${LIBTENSOR_PROFILE})
endif()
string(REGEX REPLACE "^dev$" debug profile_dir ${profile})

set(unsealed "${LIBTENSOR_CARGO_DIR}/${target}/${profile_dir}/libtensor.a")
set(archive "${PROJECT_BINARY_DIR}/libtensor.a")
get_filename_component(unsealed "${unsealed}" ABSOLUTE)
get_filename_component(rust_bin "${LIBTENSOR_CARGO}" DIRECTORY)

# Cargo knows what is out of date, so it always runs; the archive is sealed again only if it changed.
add_custom_target(libtensor_cargo
  COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS "PATH=${rust_bin}:$ENV{PATH}" DEFMT_LOG=${LIBTENSOR_DEFMT_LOG}
    ${cargo} build --locked --profile ${profile} ${features} --target-dir "${LIBTENSOR_CARGO_DIR}"
  BYPRODUCTS "${unsealed}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)
# Cargo keeps a build for each set of flags, so a change of them can bring an older archive back.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/rustflags.txt" CONTENT "${rustflags}")
add_custom_command(OUTPUT "${archive}"
  COMMAND "${PROJECT_SOURCE_DIR}/scripts/seal.sh" "${unsealed}" "${archive}" ${tools}
  DEPENDS libtensor_cargo "${unsealed}" "${PROJECT_BINARY_DIR}/rustflags.txt"
  VERBATIM)
add_custom_target(libtensor_seal ALL DEPENDS "${archive}")

add_library(libtensor::tensor STATIC IMPORTED GLOBAL)
add_dependencies(libtensor::tensor libtensor_seal)
set_target_properties(libtensor::tensor PROPERTIES
  IMPORTED_LOCATION "${archive}"
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include"
  INTERFACE_LINK_LIBRARIES "${system_libraries}"
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")
if(defmt IN_LIST features)
  # seal.sh puts defmt.x beside the archive.
  set_property(TARGET libtensor::tensor APPEND PROPERTY INTERFACE_LINK_OPTIONS "-T${PROJECT_BINARY_DIR}/defmt.x")
endif()

# The command for this machine, which is built only if a model is compiled.
if(target MATCHES "-none-")
  set(profile release)
  set(profile_dir release)
endif()
get_filename_component(command "${LIBTENSOR_CARGO_DIR}/${profile_dir}/tensor" ABSOLUTE)
add_custom_target(libtensor_command
  COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS "PATH=${rust_bin}:$ENV{PATH}"
    "${LIBTENSOR_CARGO}" build --locked --profile ${profile} -p libtensor-cli --target-dir "${LIBTENSOR_CARGO_DIR}"
  BYPRODUCTS "${command}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)
set_target_properties(libtensor_command PROPERTIES LIBTENSOR_LOCATION "${command}")
include(cmake/CompileModel.cmake)
