// How a warp's sums reach the result of a grouped GEMM.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_EPILOGUE_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_EPILOGUE_CUH

#include "backend/cuda/kernels/experts/SwiGluEpilogue.cuh"

namespace sprun::cuda {

/// An expert's matrix from `column` on, as attention's loads and stores take
/// one.
__device__ inline Heads asOneHead(const Matrices<Bf16> &matrices, int expert,
                                  int column) {
  Heads head;
  head.data = matrices.at(expert, 0, column);
  head.tokenStride = matrices.rowStride;
  head.size = matrices.columns - column;
  return head;
}

/// Adds `read(half, offset)`, a pair, wherever the fragment is in the result.
template <int Columns, typename Read>
__device__ __forceinline__ void addPairs(Fragment<Columns> &x, int rows,
                                         int columns, Read read) {
#pragma unroll
  for (int part = 0; part < Columns / 4; ++part) {
    int group = part / 2, half = part % 2;
    float2 pair = ownRow() + 8 * half < rows && 8 * group < columns
                      ? read(half, 8 * group)
                      : float2{};
    x.values[group][2 * half] += pair.x;
    x.values[group][2 * half + 1] += pair.y;
  }
}

/// The fragment is at `top` and `column` of the tile's expert's result.
/// `staging` is as for `storeFragment`.
template <Product Kind, int Columns>
__device__ __forceinline__ void finishFragment(Fragment<Columns> &x,
                                               const GroupedProduct &p,
                                               const ProductTile &tile, int top,
                                               int column, std::byte *staging) {
  int rows = tile.bottom - top;
  int columns =
      (Kind == Product::WeightGrad ? p.sums.columns : p.rounded.columns) -
      column;
  if (rows <= 0 || columns <= 0)
    return;
  int row = top + ownRow(), own = column + ownColumn();
  if constexpr (Kind == Product::WeightGrad) {
    float *to = p.sums.at(tile.expert, row, own);
    auto pairAt = [&](int half, int offset) -> float2 & {
      return *reinterpret_cast<float2 *>(to + 8 * half * p.sums.rowStride +
                                         offset);
    };
    // All loads come first, so that none waits for a store.
    addPairs(x, rows, columns, pairAt);
#pragma unroll
    for (int part = 0; part < Columns / 4; ++part) {
      int group = part / 2, half = part % 2;
      if (ownRow() + 8 * half < rows && 8 * group < columns)
        pairAt(half, 8 * group) = {x.values[group][2 * half],
                                   x.values[group][2 * half + 1]};
    }
  } else if constexpr (Kind == Product::SwiGluGrad) {
    finishSwiGluGrad(x, p, LanePlace::within(top, column), staging);
  } else {
    if (const float *bias = p.bias.at(tile.expert, 0, own); p.bias.data)
      addPairs(x, fragmentRows, columns, [&](int, int offset) {
        return *reinterpret_cast<const float2 *>(bias + offset);
      });
    if (const Bf16 *earlier = p.rounded.at(0, row, own); p.accumulates)
      addPairs(x, rows, columns, [&](int half, int offset) {
        uint32_t pair = *reinterpret_cast<const uint32_t *>(
            earlier + 8 * half * p.rounded.rowStride + offset);
        return float2{lowBf16(pair), highBf16(pair)};
      });
    storeFragment(x, staging, asOneHead(p.rounded, 0, column), {0, top, 0, 0},
                  tile.bottom);
  }
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_EPILOGUE_CUH
