// A warp's products of matrices that are in registers or in shared memory, in
// either orientation. A view of a matrix gives any 16 × 16 square of it.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_RECURRENT_SQUARES_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_RECURRENT_SQUARES_CUH

#include "backend/cuda/kernels/attention/Ampere.cuh"

namespace sprun::cuda {

/// As the left operand of mma.sync: its quarters go down, and then across.
struct Square {
  /// With a Fragment's indices, of which only the group's parity counts.
  __device__ float at(int group, int half, int i) const {
    uint32_t pair = pairs[group % 2 * 2 + half];
    return i ? highBf16(pair) : lowBf16(pair);
  }

  uint32_t pairs[4];
};

/// The first of the 16 rows that a warp has of a block's 64.
__device__ inline int warpTop() {
  return static_cast<int>(threadIdx.x / warpLanes * fragmentRows);
}

/// Starts the block's copy of a whole object from global memory.
template <typename Object>
__device__ __forceinline__ void copyWhole(Object &to, const Object &from) {
  constexpr unsigned pieces = sizeof(Object) / sizeof(uint4);
  uint32_t target = sharedAddress(&to) + threadIdx.x * 16;
  const uint4 *source = reinterpret_cast<const uint4 *>(&from) + threadIdx.x;
#pragma unroll
  for (unsigned first = 0; first < pieces; first += ampereThreads)
    if (first + ampereThreads <= pieces || threadIdx.x < pieces - first)
      copyAsync(target + first * 16, source + first, true);
}

/// 64 rows of bf16, for a matrix that only these kernels read. Each quarter of
/// a square is 128 consecutive bytes. So a warp stores its registers with no
/// shuffle, and ldmatrix has no bank conflict.
template <int Columns>
struct alignas(16) Packed {
  __device__ __forceinline__ void storeOwnRows(const Operand<Columns> &x) {
    int own = warpTop() / 16;
#pragma unroll
    for (int index = 0; index < Columns / 4; ++index)
      pairs[index / 4][own][index % 4][laneIndex()] =
          x.pairs[index / 4][index % 4];
  }

  /// Eight elements of a row, from a multiple of 8 on.
  __device__ Bf16 *at(int row, int column) {
    return reinterpret_cast<Bf16 *>(
        pairs[column / 16][row / 16][column / 8 % 2 * 2 + row / 8 % 2] +
        row % 8 * 4);
  }

  __device__ const Packed<panelColumns> &panel(int index) const {
    return reinterpret_cast<const Packed<panelColumns> *>(this)[index];
  }

  uint32_t pairs[Columns / 16][4][4][warpLanes];
};

/// A lane's address for ldmatrix, of the square at a row and a column.
template <int Columns>
__device__ __forceinline__ uint32_t addressOf(const Packed<Columns> &matrix,
                                              int row, int column) {
  return sharedAddress(&matrix) + laneIndex() * 16 + row * 32 + column * 128;
}
template <int Tokens, int Size>
__device__ __forceinline__ uint32_t addressOf(const Tile<Tokens, Size> &tile,
                                              int row, int column) {
  return tile.move(sharedAddress(&tile) +
                       swizzle(laneIndex() % 16, laneIndex() / 16),
                   row, column);
}

/// Of a matrix in shared memory.
template <typename Matrix, bool IsTransposed>
struct SharedView {
  __device__ __forceinline__ Square operator()(int row, int column) const {
    uint32_t to[4];
    if constexpr (IsTransposed) {
      loadTransposed(to, addressOf(matrix, column, top + row));
      return {to[0], to[2], to[1], to[3]};
    } else {
      loadMatrices(to, addressOf(matrix, top + row, column));
      return {to[0], to[1], to[2], to[3]};
    }
  }

  __device__ SharedView ownRows() const { return {matrix, warpTop()}; }

  const Matrix &matrix;
  int top = 0;
};

template <typename Matrix>
__device__ SharedView<Matrix, false> plain(const Matrix &matrix) {
  return {matrix};
}
template <typename Matrix>
__device__ SharedView<Matrix, true> transposed(const Matrix &matrix) {
  return {matrix};
}

/// Of a warp's own rows, in its registers.
template <int Columns>
struct RegisterView {
  __device__ __forceinline__ Square operator()(int, int column) const {
    const auto &pairs = operand.pairs[column / 16];
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
  }

  Operand<Columns> operand;
};

template <int Columns>
__device__ __forceinline__ RegisterView<Columns>
rounded(const Fragment<Columns> &x) {
  return {round(x)};
}

/// The squares of a matrix that may be nonzero.
enum class Triangle { Both, Lower, Upper };

/// sums += left rightᵀ, for the first 16 rows of `left`. Both have `Depth`
/// columns.
template <int Depth, Triangle OfRight = Triangle::Both, int Columns,
          typename Left, typename Right>
__device__ __forceinline__ void
addProduct(Fragment<Columns> &sums, const Left &left, const Right &right) {
#pragma unroll
  for (int depth = 0; depth < Depth; depth += 16) {
    Square a = left(0, depth);
#pragma unroll
    for (int row = 0; row < Columns; row += 16) {
      if ((OfRight == Triangle::Lower && depth > row) ||
          (OfRight == Triangle::Upper && depth < row))
        continue;
      Square b = right(row, depth);
      uint32_t columns[4] = {b.pairs[0], b.pairs[2], b.pairs[1], b.pairs[3]};
      multiplyAdd(sums.values + row / 8, a.pairs, columns);
    }
  }
}

/// Calls body(value, other, group, half, i) as Fragment::forEach does, with the
/// element of a view's first 16 rows that is in the same place.
template <int Columns, typename View, typename Body>
__device__ __forceinline__ void forEachBeside(Fragment<Columns> &x,
                                              const View &view, Body body) {
#pragma unroll
  for (int column = 0; column < Columns; column += 16) {
    Square square = view(0, column);
#pragma unroll
    for (int index = 0; index < 8; ++index) {
      int group = column / 8 + index / 4, half = index / 2 % 2, i = index % 2;
      body(x.values[group][index % 4], square.at(group, half, i), group, half,
           i);
    }
  }
}

/// The entries of a list for the lane's two rows of the block's 64.
__device__ inline Floats<2> loadOwnRows(const float *list, float factor = 1) {
  const float *own = list + warpTop() + ownRow();
  return {own[0] * factor, own[8] * factor};
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_RECURRENT_SQUARES_CUH
