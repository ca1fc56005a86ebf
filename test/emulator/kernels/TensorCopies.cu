// TMA boxes that reach outside their tensor, in each swizzle. CuTe says where
// each element must land.

#include "Check.cuh"

#include <cuda.h>
#include <cuda/ptx>
#include <cute/swizzle.hpp>

namespace ptx = cuda::ptx;

constexpr int columns = 44, rows = 13, planes = 3, boxRows = 8, boxPlanes = 2;
constexpr int largestBox = 32 * boxRows * boxPlanes;

struct Corner {
  int32_t coordinates[3];
};

/// Loads a box, shows it as it lies in shared memory, and adds it elsewhere.
__global__ void copyBox(const __grid_constant__ CUtensorMap source,
                        const __grid_constant__ CUtensorMap target, Corner from,
                        Corner to, uint32_t count, float *image) {
  __shared__ __align__(1024) float box[largestBox];
  __shared__ uint64_t filled;
  ptx::mbarrier_init(&filled, 1);
  ptx::fence_proxy_async(ptx::space_shared);
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta,
                                 ptx::space_shared, &filled,
                                 count * sizeof(float));
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, box, &source,
                            from.coordinates, &filled);
  while (!ptx::mbarrier_try_wait_parity(&filled, 0))
    continue;
  for (uint32_t index = 0; index < count; ++index)
    image[index] = box[index];
  ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared,
                                   ptx::op_add, &target, to.coordinates, box);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

CUtensorMap makeMap(float *data, uint32_t width, CUtensorMapSwizzle swizzle) {
  void *encode = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode,
                                         12000, cudaEnableDefault));
  cuuint64_t extents[] = {columns, rows, planes};
  cuuint64_t strides[] = {columns * sizeof(float),
                          rows * columns * sizeof(float)};
  cuuint32_t box[] = {width, boxRows, boxPlanes}, steps[] = {1, 1, 1};
  CUtensorMap map;
  CUresult status = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 3, data, extents, strides, box,
      steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  require(status == CUDA_SUCCESS, "the tensor map");
  return map;
}

/// The index in the tensor of an element of a box, or -1.
int indexOf(Corner corner, int width, int element) {
  int column = corner.coordinates[0] + element % width;
  int row = corner.coordinates[1] + element / width % boxRows;
  int plane = corner.coordinates[2] + element / width / boxRows;
  bool isInside = column >= 0 && column < columns && row >= 0 && row < rows &&
                  plane >= 0 && plane < planes;
  return isInside ? (plane * rows + row) * columns + column : -1;
}

template <int SwizzleBits>
void test(const char *name, CUtensorMapSwizzle swizzle) {
  constexpr int width = SwizzleBits ? 4 << SwizzleBits : 12;
  constexpr int count = width * boxRows * boxPlanes;
  Corner from{{columns - 4, -2, 1}}, to{{columns - 8, rows - 5, 2}};
  auto values = distinctIntegers<float>(columns * rows * planes), sums = values;
  DeviceArray source(values), target(values);
  DeviceArray<float> image(count);
  copyBox<<<1, 1>>>(makeMap(source.get(), width, swizzle),
                    makeMap(target.get(), width, swizzle), from, to, count,
                    image.get());

  std::vector<float> expected(count);
  for (int element = 0; element < count; ++element) {
    int read = indexOf(from, width, element);
    float value = read < 0 ? 0 : values[read];
    expected[cute::Swizzle<SwizzleBits, 4, 3>()(element * 4) / 4] = value;
    if (int written = indexOf(to, width, element); written >= 0)
      sums[written] += value;
  }
  expectEqual(name, image.read(), expected);
  expectEqual(name, target.read(), sums);
}

int main() {
  test<0>("no swizzle", CU_TENSOR_MAP_SWIZZLE_NONE);
  test<1>("32 bytes", CU_TENSOR_MAP_SWIZZLE_32B);
  test<2>("64 bytes", CU_TENSOR_MAP_SWIZZLE_64B);
  test<3>("128 bytes", CU_TENSOR_MAP_SWIZZLE_128B);
}
