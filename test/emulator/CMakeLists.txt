# An emulated GPU, on which `sp-emulate COMMAND` runs CUDA programs.
cmake_minimum_required(VERSION 3.25)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(emulator LANGUAGES CXX CUDA)
  include(../../runtime/Settings.cmake)
  find_package(CUDAToolkit REQUIRED)
  find_path(CUBLASLT_INCLUDE_DIR cublasLt.h
    HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  find_library(CUBLASLT_LIBRARY cublasLt
    HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
  find_path(CUTLASS_INCLUDE_DIR cutlass/cutlass.h REQUIRED)
endif()

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(ptx)
add_subdirectory(kernels)
add_subdirectory(host)
