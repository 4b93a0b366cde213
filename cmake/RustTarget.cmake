# Asks the C compiler what it compiles for under CMAKE_C_FLAGS, which makes any toolchain file work. Sets:
#   probed_target     the Rust target whose code links with the compiler's; empty if there is none
#   probed_rustflags  what makes that target use the FPU, DSP extension and Helium that the compiler uses
#   probed_unused     hardware that the compiler may use and the archive will not
function(libtensor_probe_compiler)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  set(probe "${PROJECT_BINARY_DIR}/rust-target")
  try_compile(compiled "${probe}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/rust-target.c"
    COMPILE_DEFINITIONS -fno-lto -w COPY_FILE "${probe}.a")
  foreach(fact target rustflags unused)
    set(found "")
    if(compiled)
      file(STRINGS "${probe}.a" found REGEX "libtensor-${fact}=" LIMIT_COUNT 1)
    endif()
    string(REGEX REPLACE ".*libtensor-${fact}=(, )?" "" found "${found}")
    set(probed_${fact} "${found}" PARENT_SCOPE)
  endforeach()
endfunction()
