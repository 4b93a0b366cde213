# libtensor_compile_model(<target> <name> <model file> [options of `tensor compile`...])
#
# Adds <name>.c and <name>.h to a target of the current folder, and writes them again when the model changes.
function(libtensor_compile_model target name model)
  if(NOT LIBTENSOR_COMMAND AND TARGET libtensor_command)
    get_target_property(command libtensor_command LIBTENSOR_LOCATION)
    set(builder libtensor_command)
  else()
    # An installation has the command in its bin/, but one for another machine cannot run it here.
    set(hints "")
    if(NOT CMAKE_CROSSCOMPILING)
      get_target_property(include libtensor::tensor INTERFACE_INCLUDE_DIRECTORIES)
      set(hints "${include}/../bin")
    endif()
    if(NOT LIBTENSOR_COMMAND)
      find_program(LIBTENSOR_COMMAND tensor HINTS ${hints} NO_CMAKE_PATH NO_CMAKE_FIND_ROOT_PATH
        DOC "The tensor command for this machine")
    endif()
    if(NOT LIBTENSOR_COMMAND)
      message(FATAL_ERROR "Compiling ${model} needs the `tensor` command, which is in the tarball for this machine. "
        "Put it in PATH, or set LIBTENSOR_COMMAND to its full path.")
    endif()
    set(command "${LIBTENSOR_COMMAND}")
    set(builder "")
  endif()

  get_filename_component(model "${model}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_models")
  set(files "${folder}/${name}.c" "${folder}/${name}.h")
  add_custom_command(OUTPUT ${files}
    COMMAND "${command}" compile "${model}" --name "${name}" --out "${folder}" ${ARGN}
    DEPENDS "${model}" "${command}" ${builder}
    VERBATIM)
  target_sources(${target} PRIVATE ${files})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
endfunction()
