leave_out_assertions()

add_library(sprun_cuda_options INTERFACE)
target_link_libraries(sprun_cuda_options INTERFACE sprun_support CUDA::cudart)
# Uncompressed, the PTX can be read from the binary.
set(flags --expt-relaxed-constexpr --no-compress)
# A spill is a warning, and so may stop the build. The kernels are not tuned for
# Blackwell, where some of attention's spill one register.
if(NOT "100-real" IN_LIST CMAKE_CUDA_ARCHITECTURES)
  list(APPEND flags -Xptxas=--warn-on-spills)
endif()
target_compile_options(sprun_cuda_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")

# wgmma and setmaxnreg exist on this one architecture, which alone runs FP8 too.
add_library(sprun_cuda_hopper OBJECT
  kernels/hopper/Fp8Transpose.cu
  kernels/hopper/HopperBackward.cu
  kernels/hopper/HopperForward.cu
  kernels/hopper/HopperProduct.cu
  kernels/hopper/PackedForward.cu
  kernels/hopper/WideBackward.cu)
set_target_properties(sprun_cuda_hopper PROPERTIES CUDA_ARCHITECTURES 90a)
target_link_libraries(sprun_cuda_hopper PRIVATE sprun_cuda_options)

add_library(sprun_cuda MODULE
  Collectives.cpp
  Communicators.cpp
  CopyEngines.cpp
  CudaBackend.cpp
  GeneratedCode.cpp
  Gpu.cpp
  Graphs.cpp
  Launch.cpp
  Matmul.cpp
  Nccl.cpp
  NcclSettings.cpp
  TensorMap.cpp
  Transfers.cpp
  kernels/Activation.cu
  kernels/Elementwise.cu
  kernels/LogProbs.cu
  kernels/Loss.cu
  kernels/Movement.cu
  kernels/Norm.cu
  kernels/Optimizer.cu
  kernels/Ranking.cu
  kernels/attention/AmpereBackward.cu
  kernels/attention/AmpereForward.cu
  kernels/attention/Attention.cu
  kernels/attention/FiveProducts.cu
  kernels/attention/MaskTiles.cu
  kernels/attention/Sliced.cu
  kernels/experts/AmpereProduct.cu
  kernels/experts/FusedMatmul.cu
  kernels/experts/GroupedProduct.cu
  kernels/experts/Routing.cu
  kernels/experts/SortedRows.cu
  kernels/recurrent/DeltaRule.cu
  kernels/recurrent/DeltaRuleGrad.cu
  kernels/recurrent/DeltaRuleScans.cu
  kernels/recurrent/ShortConv.cu)
target_include_directories(sprun_cuda SYSTEM PRIVATE
  ${CUBLASLT_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(sprun_cuda PRIVATE
  sprun_cuda_options sprun_cuda_hopper ${CUBLASLT_LIBRARY} ${NCCL_LIBRARY}
  ${CMAKE_DL_LIBS} Threads::Threads)
batch_by_folder(sprun_cuda)
# nvcc takes longer over the headers of these than over their kernels.
file(GLOB small_kernels kernels/*.cu)
set_source_files_properties(${small_kernels} PROPERTIES UNITY_GROUP kernels)
file(GLOB expert_kernels kernels/experts/*.cu)
set_source_files_properties(${expert_kernels} PROPERTIES UNITY_GROUP experts)
file(GLOB recurrent_kernels kernels/recurrent/*.cu)
set_source_files_properties(${recurrent_kernels} PROPERTIES UNITY_GROUP recurrent)
