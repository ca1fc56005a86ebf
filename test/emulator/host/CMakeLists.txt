set(cudart_soname libcudart.so.${CUDAToolkit_VERSION_MAJOR})
set(cublaslt_soname libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
configure_file(exports.map.in exports.map @ONLY)

# One library holds all three stand-ins, since they share their streams.
add_library(emulator_cudart SHARED
  cublaslt/Gemm.cpp
  cublaslt/Matmul.cpp
  cublaslt/NotEmulated.cpp
  cublaslt/Problem.cpp
  cudart/Allocation.cpp
  cudart/Copies.cpp
  cudart/Devices.cpp
  cudart/Driver.cpp
  cudart/Errors.cpp
  cudart/Events.cpp
  cudart/Functions.cpp
  cudart/Graphs.cpp
  cudart/Launches.cpp
  cudart/Streams.cpp
  gpu/Call.cpp
  gpu/Capture.cpp
  gpu/Fabric.cpp
  gpu/Machine.cpp
  gpu/Memory.cpp
  gpu/Queue.cpp
  gpu/Stream.cpp
  nccl/Calls.cpp
  nccl/Communicator.cpp
  nccl/Connections.cpp
  nccl/Exchange.cpp
  nccl/Group.cpp
  nccl/Lifecycle.cpp
  nccl/Matching.cpp
  nccl/Operation.cpp
  nccl/Windows.cpp)
target_include_directories(emulator_cudart PRIVATE ..)
target_include_directories(emulator_cudart SYSTEM PRIVATE
  ${CUDAToolkit_INCLUDE_DIRS} ${CUBLASLT_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(emulator_cudart PRIVATE
  emulator_ptx fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(emulator_cudart PRIVATE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
set_source_files_properties(cublaslt/Problem.cpp PROPERTIES
  COMPILE_DEFINITIONS CUBLASLT_SONAME="${cublaslt_soname}")
set_source_files_properties(cublaslt/Gemm.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fopenmp-simd")
# It defines cuBLASLt's functions without the parameters that its header gives them.
set_source_files_properties(cublaslt/NotEmulated.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
batch_by_folder(emulator_cudart)

file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(emulator_nccl SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp)

# With these names already taken, the loader never opens the real libcudart or
# libnccl, so a function that is not emulated is an undefined symbol. No search
# path leads to their folder.
set_target_properties(emulator_cudart PROPERTIES
  OUTPUT_NAME cudart SOVERSION ${CUDAToolkit_VERSION_MAJOR})
set_target_properties(emulator_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
set_target_properties(emulator_cudart emulator_nccl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/emulator)

add_executable(sp-emulate sp-emulate.cpp)
target_include_directories(sp-emulate PRIVATE ..)
target_include_directories(sp-emulate SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(sp-emulate PRIVATE
  CUDART_STAND_IN="$<TARGET_FILE_NAME:emulator_cudart>"
  NCCL_STAND_IN="$<TARGET_FILE_NAME:emulator_nccl>")
target_link_libraries(sp-emulate PRIVATE CLI11::CLI11 fmt::fmt)
add_dependencies(sp-emulate emulator_cudart emulator_nccl)

add_subdirectory(tests EXCLUDE_FROM_ALL)
