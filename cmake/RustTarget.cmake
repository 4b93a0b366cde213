# Sets `result` to the Rust target whose code links with what the C compiler makes under CMAKE_C_FLAGS.
# Asking the compiler makes any toolchain file work, and keeps hard-float and soft-float apart.
function(libtensor_find_rust_target result)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  set(probe "${PROJECT_BINARY_DIR}/rust-target")
  try_compile(compiled "${probe}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/rust-target.c"
    COMPILE_DEFINITIONS -fno-lto -w COPY_FILE "${probe}.a")
  if(compiled)
    file(STRINGS "${probe}.a" found REGEX "rust-target=")
  endif()
  if(NOT found MATCHES "rust-target=([-a-z0-9_.]+)")
    message(FATAL_ERROR "libtensor knows no Rust target for ${CMAKE_C_COMPILER} with the flags "
      "'${CMAKE_C_FLAGS}'. Put -mcpu or -march in CMAKE_C_FLAGS, or set LIBTENSOR_RUST_TARGET.")
  endif()
  set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()
