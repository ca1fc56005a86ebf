// Cross-entropy on one rank's columns of a tile of logits. A rank's statistics
// for a target are its log-sum-exp, and the label's logit if it has that column
// or else 0.

#include "backend/Predictions.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Softmax.cuh"

namespace sprun::cuda {
namespace {

struct StatisticsArguments : Logits {
  const int32_t *labels;
  TargetRows rows;
  float *statistics, *best, *entropies;
};

/// `IsPlain` leaves out the temperature and the entropy.
template <bool IsPlain>
__global__ void __launch_bounds__(maxLossThreads)
    softmaxStatisticsKernel(const StatisticsArguments a) {
  const Bf16 *logits = a.logits[blockIdx.x];
  float scale = IsPlain ? 1 : a.rows.scale(blockIdx.x);
  // Finite, so that a thread with no columns subtracts no infinities.
  float largest = -FLT_MAX, sum = 0;
  // The sum of e^gap × gap, where a logit's gap is its distance to `largest`.
  float moment = 0;
  auto shiftMoment = [&](float gap, float power) {
    return sum == 0 ? 0 : (moment + sum * gap) * power;
  };
  int place = INT_MAX;
  a.forEachVector([&](auto width, int at) {
    constexpr int n = decltype(width)::value;
    Floats<n> values = a.cap(load<n>(logits + at));
    float before = largest;
    for (int i = 0; i < n; ++i) {
      values[i] *= scale;
      place = values[i] > largest ? at + i : place;
      largest = fmaxf(largest, values[i]);
    }
    float decay = fastExp2((before - largest) * log2OfE);
    if constexpr (!IsPlain)
      moment = shiftMoment(before - largest, decay);
    sum *= decay;
    for (int i = 0; i < n; ++i) {
      float gap = values[i] - largest, power = fastExp2(gap * log2OfE);
      sum += power;
      if constexpr (!IsPlain)
        moment = fmaf(power, gap, moment);
    }
  });
  float shift = reduceAlongX(largest, Larger());
  float decay = expf(largest - shift);
  if constexpr (!IsPlain)
    moment = reduceAlongX(shiftMoment(largest - shift, decay));
  sum = reduceAlongX(sum * decay);
  place = reduceAlongX(largest == shift ? place : INT_MAX, Smaller());
  if (threadIdx.x != 0)
    return;
  if (a.best) {
    a.best[2 * blockIdx.x] = shift;
    a.best[2 * blockIdx.x + 1] = static_cast<float>(a.range.first() + place);
  }
  if (!IsPlain && a.entropies)
    a.entropies[blockIdx.x] = sum == 0 ? 0 : logf(sum) - moment / sum;
  int64_t column = a.range.find(a.labels[blockIdx.x]);
  a.statistics[2 * blockIdx.x] = shift + logf(sum);
  a.statistics[2 * blockIdx.x + 1] =
      column < 0 ? 0 : a.cap(load<1>(logits + column))[0] * scale;
}

void addLaunches(const kernels::SoftmaxStatistics<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(
      call.temperatures || call.entropies ? softmaxStatisticsKernel<false>
                                          : softmaxStatisticsKernel<true>,
      gridOfRows(call.logits),
      {Logits(call), call.labels.at<int32_t>(),
       TargetRows(call.positions, call.temperatures, call.temperatures),
       call.statistics.at<float>(), call.best.at<float>(),
       call.entropies.at<float>()});
}

struct LossArguments {
  Statistics statistics;
  const float *weights, *factors;
  const int32_t *slots;
  float *loss, *slotLosses;
  int64_t slotCount;
};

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
      float weight = a.weights[row] * (a.factors ? a.factors[row] : 1);
      total += static_cast<double>(weight) * loss;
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
                call.factors.at<float>(), call.slots.at<int32_t>(),
                call.loss.at<float>(), slotLosses.at<float>(),
                slotLosses ? slotLosses.shape[0] : 0});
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
  const int32_t *labels;
  Statistics statistics;
  const float *weights, *factors;
};

__global__ void __launch_bounds__(maxLossThreads)
    crossEntropyGradKernel(const GradArguments a) {
  // Backwards, since the last rows may still be in the cache.
  unsigned row = gridDim.x - 1 - blockIdx.x;
  Bf16 *logits = a.logits[row];
  Statistics::Combined all = a.statistics.combine(row);
  float weight = a.weights[row] * (a.factors ? a.factors[row] : 1);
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
  launcher.add(crossEntropyGradKernel, gridOfRows(call.logits),
               {Logits(call), call.labels.at<int32_t>(),
                Statistics(call.statistics), call.weights.at<float>(),
                call.factors.at<float>()});
}

} // namespace

void addKernel(const kernels::LossKernel<Tensor> &call, Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
