find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

leave_out_assertions()

add_library(sprun_cpu MODULE
  Amx.cpp
  Collectives.cpp
  CpuBackend.cpp
  Fp8.cpp
  FusedMatmul.cpp
  GeneratedCode.cpp
  MaskTiles.cpp
  Matmul.cpp
  Ranking.cpp
  Routing.cpp)
batch_by_folder(sprun_cpu)

# add_simd_kernels(NAME FILE...) compiles files that use Highway as one batch. Most
# of such a file's time goes to parsing Highway's headers for each instruction set.
function(add_simd_kernels name)
  if(NOT SPCC_UNITY_BUILD)
    target_sources(sprun_cpu PRIVATE ${ARGN})
    return()
  endif()
  set(batch unity_${name}.cpp)
  set(includes "")
  foreach(file IN LISTS ARGN)
    string(APPEND includes "#include \"backend/cpu/${file}\"\n")
  endforeach()
  configure_file(Batch.cpp.in ${batch} @ONLY)
  target_sources(sprun_cpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${batch})
  target_include_directories(sprun_cpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

add_simd_kernels(products
  FlashMask.cpp
  FlashMaskGrad.cpp
  WidenedProduct.cpp)
add_simd_kernels(rows
  Activation.cpp
  Elementwise.cpp
  LogProbs.cpp
  Loss.cpp
  Movement.cpp
  Norm.cpp
  Optimizer.cpp)
add_simd_kernels(experts
  BlockedProduct.cpp
  GroupedProducts.cpp
  SortedRows.cpp)
add_simd_kernels(recurrent
  DeltaRule.cpp
  ShortConv.cpp)

target_link_libraries(sprun_cpu PRIVATE
  sprun_support DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
# That leaves SSE2, AVX2, AVX-512, and AVX-512 with bf16 for AMD and for Intel.
target_compile_definitions(sprun_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2)")
