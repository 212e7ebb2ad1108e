cmake_minimum_required(VERSION 3.15)
project(Digits CXX)

set(CMAKE_CXX_STANDARD 17)

add_library(entry SHARED napi_init.cpp)
target_link_libraries(entry PUBLIC libace_napi.z.so libhilog_ndk.z.so librawfile.z.so mindspore_lite_ndk)
