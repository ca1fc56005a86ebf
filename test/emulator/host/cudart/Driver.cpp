// The one driver function that programs fetch through the runtime. Its rules
// are those that cuda.h gives.

#include "host/cudart/Entry.h"
#include "host/gpu/Memory.h"

#include <cstring>
#include <cuda.h>

using namespace emulator;

constexpr CUresult invalid = CUDA_ERROR_INVALID_VALUE;

static uint8_t elementBytes(CUtensorMapDataType type) {
  constexpr uint8_t sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  static_assert(std::size(sizes) == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ + 1);
  if (size_t(type) >= std::size(sizes))
    throw fault("tensor maps of type {} are not emulated", int(type));
  return sizes[type];
}

static void checkShape(const TensorMap &map) {
  require(map.address % 16 == 0, invalid,
          "the tensor's address is not a multiple of 16");
  for (int dim = 0; dim < map.rank; ++dim) {
    require(map.extents[dim] >= 1 && map.extents[dim] <= uint64_t(1) << 32,
            invalid, "dimension {} has an extent of {}", dim, map.extents[dim]);
    require(map.box[dim] >= 1 && map.box[dim] <= 256, invalid,
            "the box has an extent of {}, outside 1 to 256", map.box[dim]);
    uint64_t stride = map.strideBytes[dim];
    require(dim == 0 || (stride % 16 == 0 && stride < uint64_t(1) << 40),
            invalid, "a stride of {} is not a multiple of 16 below 2^40",
            stride);
  }
  unsigned rowBytes = map.box[0] * map.elementBytes;
  require(rowBytes % 16 == 0, invalid,
          "the box's rows have {} bytes, not a multiple of 16", rowBytes);
  require(map.swizzleBytes == 0 || rowBytes <= map.swizzleBytes, invalid,
          "the box's rows have {} bytes, more than the swizzle's {}", rowBytes,
          map.swizzleBytes);
}

static CUresult
encodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
            void *address, const cuuint64_t *extents, const cuuint64_t *strides,
            const cuuint32_t *box, const cuuint32_t *elementStrides,
            CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
            CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return enter("cuTensorMapEncodeTiled", CUDA_ERROR_LAUNCH_FAILED, [&] {
    requireWorkingMachine();
    require(machine().arch >= 90, CUDA_ERROR_NOT_SUPPORTED,
            "sm_{} has no tensor maps", machine().arch);
    require(result && isAligned(result, 64), invalid,
            "the map's address is not a multiple of 64");
    require(rank >= 1 && rank <= 5, invalid, "the rank is {}", rank);
    require(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, invalid,
            "unknown L2 promotion");
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
        swizzle > CU_TENSOR_MAP_SWIZZLE_128B ||
        fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
      throw fault("tensor maps that interleave, swizzle in larger atoms or "
                  "fill with NaN are not emulated");

    TensorMap map;
    map.rank = rank;
    map.elementBytes = elementBytes(type);
    map.swizzleBytes =
        swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
    map.dataType = type;
    map.address = uintptr_t(address);
    for (unsigned dim = 0; dim < rank; ++dim) {
      require(elementStrides[dim] >= 1 && elementStrides[dim] <= 8, invalid,
              "an element stride is {}, outside 1 to 8", elementStrides[dim]);
      if (dim > 0 && elementStrides[dim] != 1)
        throw fault("tensor maps that skip elements are not emulated");
      map.extents[dim] = extents[dim];
      map.strideBytes[dim] = dim == 0 ? map.elementBytes : strides[dim - 1];
      map.box[dim] = box[dim];
    }
    checkShape(map);
    *result = {};
    std::memcpy(result, &map, sizeof(map));
  });
}

static_assert(
    std::is_same_v<decltype(encodeTiled), decltype(cuTensorMapEncodeTiled)>);

cudaError_t
cudaGetDriverEntryPointByVersion(const char *symbol, void **function,
                                 unsigned version, unsigned long long flags,
                                 cudaDriverEntryPointQueryResult *outcome) {
  return runtimeCall([&] {
    if (std::string_view(symbol) != "cuTensorMapEncodeTiled")
      throw fault("the driver function {} is not emulated", symbol);
    require(int(version) <= machine().driverVersion, cudaErrorInvalidValue,
            "version {} is later than the driver's", version);
    bool exists = version >= 12000;
    *function = exists ? reinterpret_cast<void *>(encodeTiled) : nullptr;
    if (outcome)
      *outcome = exists ? cudaDriverEntryPointSuccess
                        : cudaDriverEntryPointVersionNotSufficent;
  });
}
