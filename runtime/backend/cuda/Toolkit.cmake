# CUDA, cuBLASLt and NCCL. Included by each project that needs them.

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
# Machine code for Ampere, Ada and Hopper, and PTX for whatever comes later. A
# driver refuses the PTX of a newer toolkit, so what is installed has machine code
# for Blackwell too. A build for development is spared nvcc's time for that.
set(adds_blackwell OFF)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80 90-real)
  set(adds_blackwell ON)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.6 REQUIRED)
if(adds_blackwell AND NOT SPCC_ASSERTIONS AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
endif()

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
