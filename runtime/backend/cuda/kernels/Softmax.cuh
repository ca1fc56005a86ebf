// What the kernels on a tile of logits share.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_SOFTMAX_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_SOFTMAX_CUH

#include "backend/TargetRows.h"
#include "backend/cuda/kernels/Map.cuh"
#include "backend/cuda/kernels/Reduce.cuh"

#include <bit>
#include <cfloat>
#include <climits>

namespace sprun::cuda {

constexpr int maxLossThreads = 1024;
/// For the kernels that have one block.
constexpr int lossThreads = 256;

/// [ranks, rows, 2].
struct Statistics {
  explicit Statistics(const Tensor &tensor)
      : data(tensor.at<float>()), ranks(tensor.shape[0]),
        rows(tensor.shape[1]) {}

  struct Combined {
    float logSumExp, labelLogit;
  };

  __device__ Combined combine(int64_t row) const {
    float shift = -INFINITY, sum = 0, labelLogit = 0;
    for (int64_t rank = 0; rank < ranks; ++rank)
      shift = fmaxf(shift, data[(rank * rows + row) * 2]);
    for (int64_t rank = 0; rank < ranks; ++rank) {
      sum += expf(data[(rank * rows + row) * 2] - shift);
      labelLogit += data[(rank * rows + row) * 2 + 1];
    }
    return {shift + logf(sum), labelLogit};
  }

  const float *data;
  int64_t ranks, rows;
};

/// Without a cap, it changes nothing.
struct SoftCap {
  explicit SoftCap(std::optional<double> given)
      : cap(static_cast<float>(given.value_or(0))),
        reciprocal(given ? 1 / cap : 0) {}

  template <int N>
  __device__ Floats<N> operator()(Floats<N> logits) const {
    if (cap > 0)
      for (int i = 0; i < N; ++i)
        logits[i] = cap * tanhf(logits[i] * reciprocal);
    return logits;
  }

  /// Takes the gradients of capped logits to those of the logits.
  template <int N>
  __device__ Floats<N> differentiate(Floats<N> capped, Floats<N> grads) const {
    if (cap > 0)
      for (int i = 0; i < N; ++i)
        grads[i] *= tanhSlope(capped[i] * reciprocal);
    return grads;
  }

  float cap, reciprocal;
};

/// A block takes a row.
struct Logits {
  template <typename Call>
  explicit Logits(const Call &call)
      : logits(call.logits), range(call.range, call.logits.shape[1]),
        cap(call.softCap), isAligned(hasAlignedRows(call.logits)) {}

  /// Calls `visit(Width<N>, column)` on this thread's share of the columns that
  /// are not padding. A vocabulary is often odd, so the tail goes one by one.
  template <typename Visit>
  __device__ void forEachVector(Visit visit) const {
    auto count = static_cast<int>(range.count());
    int whole = isAligned ? count / 8 * 8 : 0;
#pragma unroll 2
    for (int at = threadIdx.x * 8; at < whole; at += blockDim.x * 8)
      visit(Width<8>(), at);
    for (int at = whole + threadIdx.x; at < count; at += blockDim.x)
      visit(Width<1>(), at);
  }

  Rows<Bf16> logits;
  RowRange range;
  SoftCap cap;
  bool isAligned;
};

inline Grid gridOfRows(const Tensor &logits) {
  return {logits.shape[0],
          std::clamp<unsigned>(std::bit_floor<unsigned>(logits.shape[1] / 32),
                               warpLanes, maxLossThreads)};
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_SOFTMAX_CUH
