#include "backend/cuda/TensorMap.h"

#include "backend/cuda/Check.h"

#include <algorithm>

namespace sprun::cuda {

constexpr std::string_view describing = "describing a tensor for TMA";

/// Through the runtime, so that the module loads where there is no driver.
static decltype(&cuTensorMapEncodeTiled) findEncoder() {
  void *function = nullptr;
  cudaDriverEntryPointQueryResult result{};
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function,
                                         12000, cudaEnableDefault, &result),
        describing);
  if (result != cudaDriverEntryPointSuccess)
    throw failure("the NVIDIA driver has no cuTensorMapEncodeTiled");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

/// Drivers up to 13.1 can set a bit that is wrong for a tensor under 128 KiB.
/// CUTLASS clears it in the same way, for every tensor map that it makes.
static void correctSmallTensor(CUtensorMap &map, int64_t spannedBytes) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), describing);
  if (driver <= 13010 && spannedBytes < 128 << 10)
    map.opaque[1] &= ~(cuuint64_t{1} << 21);
}

CUtensorMap encodeTensorMap(void *data, std::array<int64_t, 4> extents,
                            std::array<int64_t, 3> strides,
                            std::array<uint32_t, 4> box) {
  static auto *const encode = findEncoder();
  constexpr int64_t elementBytes = 2;
  std::array<cuuint64_t, 4> sizes{};
  std::array<cuuint64_t, 3> strideBytes{};
  std::ranges::copy(extents, sizes.begin());
  int64_t spanned = extents[0];
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    strideBytes[dim] = strides[dim] * elementBytes;
    spanned += strides[dim] * (extents[dim + 1] - 1);
  }
  constexpr std::array<cuuint32_t, 4> steps = {1, 1, 1, 1};
  CUtensorMap map{};
  CUresult status = encode(
      &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, sizes.size(), data, sizes.data(),
      strideBytes.data(), box.data(), steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw failure("the NVIDIA driver failed in {} with error {}", describing,
                  static_cast<int>(status));
  correctSmallTensor(map, spanned * elementBytes);
  return map;
}

} // namespace sprun::cuda
