# Defines ohai's libraries under every name that NDK projects link them by.
#
# find_package(ohai) defines targets, and nothing else. As CMAKE_PROJECT_INCLUDE, this file also
# does what the NDK's sysroot does: it puts the headers and libraries on the search paths.

set(ohai_VERSION "@VERSION@")
get_filename_component(_ohai_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(_ohai_includes "${_ohai_prefix}/include" "${_ohai_prefix}")
# `cmake --install` strips the run-time paths that CMake adds, and leaves one that it was given.
set(_ohai_rpath "SHELL:-Xlinker \"-rpath=${_ohai_prefix}/lib\"")

find_program(OHAI_NODE node)
get_filename_component(_ohai_node "${OHAI_NODE}" REALPATH)
get_filename_component(_ohai_node "${_ohai_node}" DIRECTORY)
set(_ohai_hints "${_ohai_node}/../include/node")
set(_ohai_folder "${CMAKE_CURRENT_SOURCE_DIR}")
while(_ohai_folder MATCHES "^(.*)/")
  list(APPEND _ohai_hints "${_ohai_folder}/node_modules/node-api-headers/include")
  set(_ohai_folder "${CMAKE_MATCH_1}")
endwhile()
find_path(OHAI_NODE_INCLUDE_DIR node_api.h HINTS ${_ohai_hints} PATH_SUFFIXES node)
set(_ohai_node_options)
if(OHAI_NODE_INCLUDE_DIR)
  # Searched last, because that folder also has Node's own zlib.h and openssl/.
  set(_ohai_node_options "$<$<COMPILE_LANGUAGE:C,CXX>:-idirafter${OHAI_NODE_INCLUDE_DIR}>")
endif()

# An app's sources get what libc++ would have given them, even those that include no NDK header.
set(_ohai_app_options ${_ohai_node_options}
  "$<$<COMPILE_LANGUAGE:CXX>:-include${_ohai_prefix}/include/ohai_libcxx.h>")

function(_ohai_import name library)
  foreach(target ${name} ${name}.so lib${name}.so)
    if(NOT TARGET ${target})
      add_library(${target} SHARED IMPORTED)
      set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${_ohai_prefix}/lib/lib${library}.so"
        IMPORTED_SONAME lib${library}.so
        INTERFACE_INCLUDE_DIRECTORIES "${_ohai_includes}"
        INTERFACE_COMPILE_OPTIONS "${ARGN}"
        INTERFACE_LINK_OPTIONS "${_ohai_rpath}")
    endif()
  endforeach()
endfunction()

_ohai_import(mindspore_lite_ndk mindspore_lite_ndk)
_ohai_import(mindspore-lite.huawei mindspore_lite_ndk)
_ohai_import(hilog_ndk.z hilog_ndk.z)
_ohai_import(rawfile.z rawfile.z ${_ohai_node_options})
_ohai_import(ace_napi.z ace_napi.z ${_ohai_app_options})

# Subprojects include this file again, and have inherited all of this.
if(NOT CMAKE_FIND_PACKAGE_NAME STREQUAL "ohai" AND NOT _ohai_is_on_paths)
  set(_ohai_is_on_paths TRUE)
  include_directories(SYSTEM ${_ohai_includes})
  add_compile_options(${_ohai_node_options})
  add_link_options("-L${_ohai_prefix}/lib" "${_ohai_rpath}")
  list(APPEND CMAKE_INCLUDE_PATH ${_ohai_includes})
  list(APPEND CMAKE_LIBRARY_PATH "${_ohai_prefix}/lib")
  # NDK projects name their C++ library, and here the compiler links its own.
  if(NOT TARGET libc++.a)
    add_library(libc++.a INTERFACE IMPORTED)
  endif()
  # As with the NDK's toolchain, a static library may go into the app's shared one.
  if(NOT DEFINED CMAKE_POSITION_INDEPENDENT_CODE)
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  endif()
endif()

foreach(_ohai_name prefix includes rpath node hints folder node_options app_options)
  unset(_ohai_${_ohai_name})
endforeach()
