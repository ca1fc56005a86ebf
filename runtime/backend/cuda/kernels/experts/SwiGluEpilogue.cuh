// SwiGLU, or its gradient, on a warp's sums. The sums are rounded and pass
// through shared memory first, so a lane works on vectors of 16 bytes, and gets
// the bits that a kernel of its own would.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_SWIGLUEPILOGUE_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_SWIGLUEPILOGUE_CUH

#include "backend/cuda/kernels/SwiGlu.cuh"
#include "backend/cuda/kernels/attention/Fragment.cuh"
#include "backend/cuda/kernels/experts/GroupedProduct.cuh"

namespace sprun::cuda {

/// A lane's part of 16 rows of a panel: 8 columns of every fourth row.
struct LaneVectors {
  static constexpr int count = 4, rowStep = fragmentRows / count;

  static __device__ int firstRow() { return laneIndex() / 8; }
  static __device__ int column() { return laneIndex() % 8 * 8; }

  /// `staging` is as for `storeFragment`.
  static __device__ __forceinline__ LaneVectors
  of(const Fragment<panelColumns> &x, std::byte *staging) {
    LaneVectors own;
    __syncwarp();
    stagePanel(round(x), 0, staging);
    __syncwarp();
#pragma unroll
    for (int index = 0; index < count; ++index)
      own.bits[index] = *reinterpret_cast<const uint4 *>(
          staging + swizzle(firstRow() + rowStep * index, column() / 8));
    return own;
  }

  __device__ __forceinline__ Floats<8> operator[](int index) const {
    return load<8>(reinterpret_cast<const Bf16 *>(&bits[index]));
  }
  __device__ __forceinline__ void set(int index, const Floats<8> &values) {
    store(reinterpret_cast<Bf16 *>(&bits[index]), values);
  }

  uint4 bits[count];
};

/// Where a lane's first vector lies in a result.
struct LanePlace {
  /// A vector outside the matrix gets the values of one inside, so that no load
  /// needs a branch.
  __device__ __forceinline__ LaneVectors
  read(const Matrices<Bf16> &from) const {
    LaneVectors own;
#pragma unroll
    for (int index = 0; index < own.count; ++index)
      own.bits[index] = *reinterpret_cast<const uint4 *>(
          from.at(0, min(row + own.rowStep * index, from.rows - 1),
                  min(column, from.columns - 8)));
    return own;
  }

  /// A matrix that is left out has no rows.
  __device__ __forceinline__ void write(const Matrices<Bf16> &to,
                                        const LaneVectors &own) const {
#pragma unroll
    for (int index = 0; index < own.count; ++index)
      storeIf((row + own.rowStep * index < to.rows) & (column < to.columns),
              to.at(0, row + own.rowStep * index, column), own.bits[index]);
  }

  /// For a fragment whose corner is at `top` and `left`.
  static __device__ LanePlace within(int top, int left) {
    return {top + LaneVectors::firstRow(), left + LaneVectors::column()};
  }

  int row, column;
};

__device__ __forceinline__ void
finishSwiGlu(const Fragment<panelColumns> &gateSums,
             const Fragment<panelColumns> &upSums, const GroupedProduct &p,
             LanePlace place, std::byte *staging) {
  LaneVectors gate = LaneVectors::of(gateSums, staging);
  LaneVectors up = LaneVectors::of(upSums, staging), y;
  place.write(p.gate, gate);
  place.write(p.up, up);
#pragma unroll
  for (int index = 0; index < y.count; ++index)
    y.set(index, applySwiGlu(gate[index], up[index]));
  place.write(p.rounded, y);
}

__device__ __forceinline__ void
finishSwiGluGrad(const Fragment<panelColumns> &sums, const GroupedProduct &p,
                 LanePlace place, std::byte *staging) {
  LaneVectors gates = place.read(p.gate), ups = place.read(p.up);
  LaneVectors dy = LaneVectors::of(sums, staging);
#pragma unroll
  for (int index = 0; index < dy.count; ++index) {
    Floats<8> gate = gates[index], up = ups[index];
    differentiateSwiGlu(gate, up, dy[index]);
    gates.set(index, gate);
    ups.set(index, up);
  }
  place.write(p.rounded, gates);
  place.write(p.upGrad, ups);
}

/// Brings what `finishSwiGluGrad` will read for a warp's 16 rows into the L2
/// cache, while the tensor cores work.
template <int Columns>
__device__ __forceinline__ void prefetchSwiGlu(const GroupedProduct &p, int top,
                                               int left) {
  int row = top + laneIndex() % fragmentRows;
  if (row >= p.gate.rows)
    return;
  const Bf16 *from =
      laneIndex() < fragmentRows ? p.gate.at(0, row, 0) : p.up.at(0, row, 0);
#pragma unroll
  for (int across = 0; across < Columns; across += panelColumns)
    if (left + across < p.gate.columns)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(from + left + across));
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_SWIGLUEPILOGUE_CUH
