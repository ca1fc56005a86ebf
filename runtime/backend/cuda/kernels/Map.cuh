// The kernel of everything element-wise: a thread for each vector of a matrix.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_MAP_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_MAP_CUH

#include "backend/cuda/kernels/Vector.cuh"

#include <numeric>

namespace sprun::cuda {

/// The bound keeps the divisor in the range where a fast division is accurate.
__device__ inline float sigmoid(float x) {
  return __fdividef(1, 1 + fastExp2(fminf(-x * log2OfE, 120)));
}

constexpr int mapThreads = 256;

template <typename Op>
struct MapArguments {
  Op op;
  int64_t vectors, vectorsPerRow;
};

template <int N, typename Op>
__global__ void __launch_bounds__(mapThreads)
    mapKernel(const __grid_constant__ MapArguments<Op> arguments) {
  int64_t index = int64_t{blockIdx.x} * mapThreads + threadIdx.x;
  if (index >= arguments.vectors)
    return;
  int64_t row = index / arguments.vectorsPerRow;
  arguments.op.template apply<N>(row,
                                 (index - row * arguments.vectorsPerRow) * N);
}

/// Runs `op.apply<N>(row, column)` at every N-th column. `tensors` are those
/// that it reads or writes vectors of. No vector lies across the column
/// `border`.
template <typename Op>
void addMap(Launcher &launcher, int64_t rows, int64_t columns,
            std::initializer_list<Tensor> tensors, const Op &op,
            int64_t border = 0) {
  withWidth(std::gcd(columns, border), tensors, [&](auto width) {
    constexpr int n = decltype(width)::value;
    int64_t vectors = rows * columns / n;
    launcher.add(mapKernel<n, Op>, {divideUp(vectors, mapThreads), mapThreads},
                 {op, vectors, columns / n});
  });
}

/// The rows of a table that a rank holds, from a kernel's `range` argument.
struct RowRange {
  RowRange(const Tensor &range, int64_t rows)
      : range(range.at<int32_t>()), rows(rows) {}

  __device__ int64_t first() const { return range ? range[0] : 0; }
  __device__ int64_t count() const {
    return range ? min(int64_t{max(range[1], 0)}, rows) : rows;
  }
  /// The local row of a global index, or -1.
  __device__ int64_t find(int64_t index) const {
    int64_t row = index - first();
    return row >= 0 && row < count() ? row : -1;
  }

  const int32_t *range;
  int64_t rows;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_MAP_CUH
