cmake_minimum_required(VERSION 3.25.2)
# MLIR's CMake package probes for C libraries.
project(spcc LANGUAGES C CXX)

option(SPCC_BUILD_TESTS "Build the tests" ON)

# The runtime is a project of its own, which needs no LLVM.
include(runtime/Settings.cmake)
add_subdirectory(runtime)

find_package(MLIR REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

add_subdirectory(include/spcc)
add_subdirectory(lib)
add_subdirectory(tools)
if(SPCC_BUILD_TESTS)
  add_subdirectory(test)
endif()
