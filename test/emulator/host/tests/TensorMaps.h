// cuTensorMapEncodeTiled, for a matrix of bf16 with 128-byte swizzled boxes.

#ifndef SPCC_TEST_EMULATOR_HOST_TESTS_TENSORMAPS_H
#define SPCC_TEST_EMULATOR_HOST_TESTS_TENSORMAPS_H

#include "host/tests/Support.h"

#include <cuda.h>

inline CUresult encodeMatrix(void *address, cuuint64_t strideBytes,
                             cuuint32_t boxColumns, cuuint32_t boxRows) {
  void *encode = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode,
                                         12000, cudaEnableDefault, nullptr));
  CUtensorMap map;
  cuuint64_t extents[] = {64, 8};
  cuuint32_t box[] = {boxColumns, boxRows}, steps[] = {1, 1};
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, address, extents, &strideBytes,
      box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

#endif // SPCC_TEST_EMULATOR_HOST_TESTS_TENSORMAPS_H
