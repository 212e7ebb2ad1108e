# Defines the library under both of the names that NDK projects link it by.

set(ohai_VERSION "@VERSION@")
get_filename_component(_ohai_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

foreach(_ohai_target mindspore_lite_ndk libmindspore_lite_ndk.so)
  if(NOT TARGET ${_ohai_target})
    add_library(${_ohai_target} SHARED IMPORTED)
    set_target_properties(${_ohai_target} PROPERTIES
      IMPORTED_LOCATION "${_ohai_prefix}/lib/libmindspore_lite_ndk.so"
      IMPORTED_SONAME libmindspore_lite_ndk.so
      INTERFACE_INCLUDE_DIRECTORIES "${_ohai_prefix}/include;${_ohai_prefix}")
  endif()
endforeach()

unset(_ohai_prefix)
