# CUDA, cuBLASLt and NCCL. Included by each project that needs them.

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
# Machine code for Ampere, Ada and Hopper, and PTX for whatever comes later.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80 90-real)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.6 REQUIRED)

# NVIDIA's Python packages have only the versioned names.
find_path(CUBLASLT_INCLUDE_DIR cublasLt.h REQUIRED
  HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUBLASLT_LIBRARY REQUIRED
  NAMES cublasLt libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}
  HINTS ${CUDAToolkit_LIBRARY_DIR})
find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../include)
find_library(NCCL_LIBRARY REQUIRED NAMES nccl libnccl.so.2
  HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_BIN_DIR}/../lib)
