// Cross-entropy on one rank's columns of a tile of logits. A rank's statistics
// for a target are its log-sum-exp, and the label's logit if it has that column
// or else 0.

#include "backend/Predictions.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Map.cuh"
#include "backend/cuda/kernels/Reduce.cuh"

#include <bit>
#include <cfloat>
#include <climits>

namespace sprun::cuda {
namespace {

constexpr int maxLossThreads = 1024;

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
      : logits(call.logits), labels(call.labels.template at<int32_t>()),
        range(call.range, call.logits.shape[1]), cap(call.softCap),
        isAligned(hasAlignedRows(call.logits)) {}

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
  const int32_t *labels;
  RowRange range;
  SoftCap cap;
  bool isAligned;
};

Grid gridOfRows(const Tensor &logits) {
  return {logits.shape[0],
          std::clamp<unsigned>(std::bit_floor<unsigned>(logits.shape[1] / 32),
                               warpLanes, maxLossThreads)};
}

struct StatisticsArguments : Logits {
  float *statistics, *best;
};

__global__ void __launch_bounds__(maxLossThreads)
    softmaxStatisticsKernel(const StatisticsArguments a) {
  const Bf16 *logits = a.logits[blockIdx.x];
  // Finite, so that a thread with no columns subtracts no infinities.
  float largest = -FLT_MAX, sum = 0;
  int place = INT_MAX;
  a.forEachVector([&](auto width, int at) {
    constexpr int n = decltype(width)::value;
    Floats<n> values = a.cap(load<n>(logits + at));
    float before = largest;
    for (int i = 0; i < n; ++i) {
      place = values[i] > largest ? at + i : place;
      largest = fmaxf(largest, values[i]);
    }
    sum *= fastExp2((before - largest) * log2OfE);
    for (int i = 0; i < n; ++i)
      sum += fastExp2((values[i] - largest) * log2OfE);
  });
  float shift = reduceAlongX(largest, Larger());
  sum = reduceAlongX(sum * expf(largest - shift));
  place = reduceAlongX(largest == shift ? place : INT_MAX, Smaller());
  if (threadIdx.x != 0)
    return;
  if (a.best) {
    a.best[2 * blockIdx.x] = shift;
    a.best[2 * blockIdx.x + 1] = static_cast<float>(a.range.first() + place);
  }
  int64_t column = a.range.find(a.labels[blockIdx.x]);
  a.statistics[2 * blockIdx.x] = shift + logf(sum);
  a.statistics[2 * blockIdx.x + 1] =
      column < 0 ? 0 : a.cap(load<1>(logits + column))[0];
}

void addLaunches(const kernels::SoftmaxStatistics<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(
      softmaxStatisticsKernel, gridOfRows(call.logits),
      {Logits(call), call.statistics.at<float>(), call.best.at<float>()});
}

struct LossArguments {
  Statistics statistics;
  const float *weights;
  const int32_t *slots;
  float *loss, *slotLosses;
  int64_t slotCount;
};

constexpr int lossThreads = 256;

/// One block, in which each slot has one owner among the threads.
__global__ void __launch_bounds__(lossThreads)
    crossEntropyKernel(const LossArguments a) {
  __shared__ float losses[lossThreads];
  __shared__ int slots[lossThreads];
  double total = 0;
  for (int64_t start = 0; start < a.statistics.rows; start += lossThreads) {
    int64_t row = start + threadIdx.x;
    bool counts = row < a.statistics.rows && a.weights[row] != 0;
    float loss = 0;
    if (counts) {
      auto [logSumExp, labelLogit] = a.statistics.combine(row);
      loss = logSumExp - labelLogit;
      total += static_cast<double>(a.weights[row]) * loss;
    }
    if (!a.slots)
      continue;
    losses[threadIdx.x] = loss;
    slots[threadIdx.x] = counts ? a.slots[row] : -1;
    __syncthreads();
    for (int index = 0; index < lossThreads; ++index)
      if (int slot = slots[index];
          slot >= 0 && slot < a.slotCount &&
          slot % lossThreads == static_cast<int>(threadIdx.x))
        a.slotLosses[slot] += losses[index];
    __syncthreads();
  }
  total = reduceAlongX(total);
  if (threadIdx.x == 0)
    *a.loss += static_cast<float>(total);
}

void addLaunches(const kernels::CrossEntropy<Tensor> &call,
                 Launcher &launcher) {
  const Tensor &slotLosses = call.slotLosses;
  launcher.add(crossEntropyKernel, {1, lossThreads},
               {Statistics(call.statistics), call.weights.at<float>(),
                call.slots.at<int32_t>(), call.loss.at<float>(),
                slotLosses.at<float>(), slotLosses ? slotLosses.shape[0] : 0});
}

struct CountArguments : Predictions {
  float *accuracy;
};

/// One block.
__global__ void __launch_bounds__(lossThreads)
    countCorrectKernel(const CountArguments a) {
  double total = 0;
  for (int64_t row = threadIdx.x; row < a.rows; row += lossThreads)
    total += a.weighIfCorrect(row);
  total = reduceAlongX(total);
  if (threadIdx.x == 0)
    *a.accuracy += static_cast<float>(total);
}

void addLaunches(const kernels::CountCorrect<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(countCorrectKernel, {1, lossThreads},
               {Predictions(call), call.accuracy.at<float>()});
}

struct GradArguments : Logits {
  Statistics statistics;
  const float *weights;
};

__global__ void __launch_bounds__(maxLossThreads)
    crossEntropyGradKernel(const GradArguments a) {
  // Backwards, since the last rows may still be in the cache.
  unsigned row = gridDim.x - 1 - blockIdx.x;
  Bf16 *logits = a.logits[row];
  Statistics::Combined all = a.statistics.combine(row);
  float weight = a.weights[row];
  auto label = static_cast<int>(a.range.find(a.labels[row]));
  float labelGrad = expm1f(all.labelLogit - all.logSumExp);
  a.forEachVector([&](auto width, int at) {
    constexpr int n = decltype(width)::value;
    Floats<n> values = a.cap(load<n>(logits + at)), grads;
    for (int i = 0; i < n; ++i) {
      float probability = fastExp2((values[i] - all.logSumExp) * log2OfE);
      grads[i] = (at + i == label ? labelGrad : probability) * weight;
    }
    store(logits + at, a.cap.differentiate(values, grads));
  });
  for (int64_t at = a.range.count() + threadIdx.x; at < a.range.rows;
       at += blockDim.x)
    store(logits + at, Floats<1>{});
}

void addLaunches(const kernels::CrossEntropyGrad<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(
      crossEntropyGradKernel, gridOfRows(call.logits),
      {Logits(call), Statistics(call.statistics), call.weights.at<float>()});
}

} // namespace

void addKernel(const kernels::LossKernel<Tensor> &call, Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
