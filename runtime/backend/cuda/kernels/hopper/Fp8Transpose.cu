// fp8_transpose. One block finds the largest scale, and then each thread turns
// a small block of codes in its registers.

#include "backend/Fp8Exponents.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Reduce.cuh"

namespace sprun::cuda {
namespace {

/// A thread's block. A warp has 4 by 8 of them, so that it reads and writes
/// runs of 64 bytes, and a block of threads has 2 by 2 warps.
constexpr int ownRows = 16, ownColumns = 8;
constexpr int tileSize = 128, tileThreads = 128, searchThreads = 1024;

struct TransposeArguments {
  Fp8Exponents exponents;
  const uint8_t *from;
  uint8_t *to;
  int64_t rows, width, paddedRows;
  float *toScales;
  int64_t scaleCount;
  int *largest;
};

__global__ void __launch_bounds__(searchThreads)
    findLargestKernel(const TransposeArguments a) {
  int largest = INT32_MIN;
#pragma unroll 4
  for (int64_t row = threadIdx.x; row < a.rows; row += searchThreads)
    largest = max(largest, a.exponents.ofRow(row));
  largest = reduceAlongX(largest, Larger());
  if (threadIdx.x == 0)
    *a.largest = largest;
  for (int64_t at = threadIdx.x; at < a.scaleCount; at += searchThreads)
    a.toScales[at] = a.exponents.getCommonScale(largest);
}

/// 2 to the minus `halvings`, in both halves of an f16x2.
__device__ uint32_t makeFactors(int halvings) {
  uint32_t bits = halvings < 15 ? (15 - halvings) << 10 : 1 << (24 - halvings);
  return bits * 0x10001;
}

/// f16 holds exactly every product that does not round to 0 anyway.
__device__ uint32_t shrinkTwo(uint16_t codes, uint32_t factors) {
  uint32_t values;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(values) : "h"(codes));
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(values) : "r"(factors));
  asm("cvt.rn.satfinite.e4m3x2.f16x2 %0, %1;" : "=h"(codes) : "r"(values));
  return codes;
}

__device__ uint32_t shrinkFour(uint32_t codes, uint32_t factors) {
  return shrinkTwo(codes, factors) | shrinkTwo(codes >> 16, factors) << 16;
}

/// One byte of each of four words.
__device__ uint32_t takeColumn(const uint32_t *words, int byte) {
  uint32_t picks = 0x40 + 0x11 * byte;
  return __byte_perm(__byte_perm(words[0], words[1], picks),
                     __byte_perm(words[2], words[3], picks), 0x5410);
}

__global__ void __launch_bounds__(tileThreads)
    transposeKernel(const TransposeArguments a) {
  int64_t tilesAcross = divideUp(a.width, tileSize);
  unsigned warp = threadIdx.x / warpLanes, lane = threadIdx.x % warpLanes;
  int64_t firstRow = blockIdx.x / tilesAcross * tileSize +
                     int64_t{warp / 2 * 4 + lane / 8} * ownRows;
  int64_t firstColumn = blockIdx.x % tilesAcross * tileSize +
                        int64_t{warp % 2 * 8 + lane % 8} * ownColumns;
  if (firstRow >= a.paddedRows || firstColumn >= a.width)
    return;
  int largest = *a.largest;
  uint32_t words[ownColumns / 4][ownRows];
#pragma unroll
  for (int own = 0; own < ownRows; ++own) {
    // Padding reads the last row, so that no branch holds up the loads.
    int64_t row = min(firstRow + own, a.rows - 1);
    uint2 codes =
        *reinterpret_cast<const uint2 *>(a.from + row * a.width + firstColumn);
    uint32_t factors = makeFactors(a.exponents.countHalvings(row, largest));
    uint32_t kept = row == firstRow + own ? ~0U : 0;
    words[0][own] = shrinkFour(codes.x & kept, factors);
    words[1][own] = shrinkFour(codes.y & kept, factors);
  }
#pragma unroll
  for (int own = 0; own < ownColumns; ++own) {
    const uint32_t *all = words[own / 4];
    *reinterpret_cast<uint4 *>(a.to + (firstColumn + own) * a.paddedRows +
                               firstRow) = {
        takeColumn(all, own % 4), takeColumn(all + 4, own % 4),
        takeColumn(all + 8, own % 4), takeColumn(all + 12, own % 4)};
  }
}

} // namespace

void addKernel(const kernels::Fp8Transpose<Tensor> &call, Launcher &launcher) {
  launcher.require(hasAlignedRows(call.from) && hasAlignedRows(call.to),
                   "matrices that are aligned to 16 bytes");
  TransposeArguments a{Fp8Exponents(call),        call.from.at<uint8_t>(),
                       call.to.at<uint8_t>(),     call.from.shape[0],
                       call.from.shape[1],        call.to.shape[1],
                       call.toScales.at<float>(), call.toScales.shape[0],
                       call.scratch.at<int>()};
  launcher.add(findLargestKernel, {1, searchThreads}, a);
  launcher.add(transposeKernel,
               {divideUp(a.paddedRows, tileSize) * divideUp(a.width, tileSize),
                tileThreads},
               a);
}

} // namespace sprun::cuda
