// Log-probabilities from one rank's columns of a tile of logits.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Softmax.cuh"

namespace sprun::cuda {
namespace {

struct LogProbsArguments {
  Statistics statistics;
  TargetRows rows;
  const float *entropies;
  float *logProbs, *entropy;
};

/// A thread takes a row.
__global__ void __launch_bounds__(mapThreads)
    logProbsKernel(const LogProbsArguments a) {
  int64_t row = int64_t{blockIdx.x} * mapThreads + threadIdx.x;
  int64_t token = row < a.statistics.rows ? a.rows.find(row) : -1;
  if (token < 0)
    return;
  auto [logSumExp, labelLogit] = a.statistics.combine(row);
  a.logProbs[token] = labelLogit - logSumExp;
  if (!a.entropy)
    return;
  // A rank's share of the probability weights its own entropy, and the choice
  // among the ranks adds its entropy to that.
  float entropy = 0;
  for (int64_t rank = 0; rank < a.statistics.ranks; ++rank) {
    int64_t own = rank * a.statistics.rows + row;
    float logShare = a.statistics.data[2 * own] - logSumExp;
    if (float share = expf(logShare); share != 0)
      entropy += share * (a.entropies[own] - logShare);
  }
  a.entropy[token] = entropy;
}

void addLaunches(const kernels::LogProbs<Tensor> &call, Launcher &launcher) {
  launcher.add(logProbsKernel,
               {divideUp(call.positions.shape[0], mapThreads), mapThreads},
               {Statistics(call.statistics),
                TargetRows(call.positions, call.logProbs),
                call.entropies.at<float>(), call.logProbs.at<float>(),
                call.entropy.at<float>()});
}

/// Logits with all that turns one into a log-probability.
struct NormalisedLogits : Logits {
  template <typename Call>
  NormalisedLogits(const Call &call, const Tensor &perToken)
      : Logits(call), statistics(call.statistics),
        rows(call.positions, perToken, call.temperatures) {}

  __device__ float logProb(int64_t row, int64_t column) const {
    return cap(load<1>(logits[row] + column))[0] * rows.scale(row) -
           statistics.combine(row).logSumExp;
  }

  Statistics statistics;
  TargetRows rows;
};

struct PickArguments : NormalisedLogits {
  const int32_t *ids;
  float *picked;
  int64_t width;
};

/// A thread takes an id.
__global__ void __launch_bounds__(mapThreads)
    pickLogProbsKernel(const PickArguments a) {
  int64_t index = int64_t{blockIdx.x} * mapThreads + threadIdx.x;
  int64_t row = index / a.width;
  if (row >= a.statistics.rows)
    return;
  int64_t token = a.rows.find(row);
  int64_t column =
      token < 0 ? -1 : a.range.find(a.ids[token * a.width + index % a.width]);
  a.picked[index] = column < 0 ? 0 : a.logProb(row, column);
}

void addLaunches(const kernels::PickLogProbs<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(
      pickLogProbsKernel,
      {divideUp(elementCount(call.picked.shape), mapThreads), mapThreads},
      {NormalisedLogits(call, call.ids), call.ids.at<int32_t>(),
       call.picked.at<float>(), call.ids.shape[1]});
}

struct LikeliestArguments : NormalisedLogits {
  const int32_t *count;
  float *likeliest;
  int width;
};

/// A block takes a row. Each thread offers the best of its own columns, and in
/// each round only the thread that won looks for its next.
__global__ void __launch_bounds__(maxLossThreads, 1)
    likeliestTokensKernel(const LikeliestArguments a) {
  int count = min(*a.count, a.width);
  int64_t token = a.rows.find(blockIdx.x);
  if (count <= 0 || token < 0)
    return;
  const Bf16 *logits = a.logits[blockIdx.x];
  __shared__ int winners[maxFieldWidth];
  float best = INFINITY;
  int place = -1;
  auto findNext = [&] {
    float last = best;
    int lastPlace = place;
    best = -INFINITY;
    place = INT_MAX;
    // A thread visits its columns in rising order.
    a.forEachVector([&](auto width, int at) {
      constexpr int n = decltype(width)::value;
      Floats<n> values = load<n>(logits + at);
      for (int i = 0; i < n; ++i)
        if (values[i] > best &&
            (values[i] < last || (values[i] == last && at + i > lastPlace))) {
          best = values[i];
          place = at + i;
        }
    });
  };
  bool hasWon = true;
  for (int round = 0; round < count; ++round) {
    if (hasWon)
      findNext();
    float greatest = reduceAlongX(best, Larger());
    int winner = reduceAlongX(best == greatest ? place : INT_MAX, Smaller());
    hasWon = place == winner && winner != INT_MAX;
    if (threadIdx.x == 0)
      winners[round] = winner;
  }
  __syncthreads();
  float *logProbs = a.likeliest + token * 2 * a.width;
  for (int at = threadIdx.x; at < count; at += blockDim.x) {
    bool isFound = winners[at] != INT_MAX;
    logProbs[at] = isFound ? a.logProb(blockIdx.x, winners[at]) : 0;
    logProbs[a.width + at] =
        isFound ? static_cast<float>(a.range.first() + winners[at]) : -1;
  }
}

void addLaunches(const kernels::LikeliestTokens<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(likeliestTokensKernel, gridOfRows(call.logits),
               {NormalisedLogits(call, call.likeliest),
                call.count.at<int32_t>(), call.likeliest.at<float>(),
                static_cast<int>(call.likeliest.shape[2])});
}

struct LogProbsGradArguments : Logits {
  Statistics statistics;
  LogProbGrads grads;
};

/// A block takes a row. With p a token's probability, the gradient of its
/// scaled logit is its own entries' sum, less
/// p × (all entries' sum + entropyGrad × (log p + entropy)).
__global__ void __launch_bounds__(maxLossThreads)
    logProbsGradKernel(const LogProbsGradArguments a) {
  __shared__ float ownGrads[LogProbGrads::maxEntries];
  __shared__ int ownColumns[LogProbGrads::maxEntries];
  // Backwards, since the last rows may still be in the cache.
  unsigned row = gridDim.x - 1 - blockIdx.x;
  Bf16 *logits = a.logits[row];
  bool isPadding = a.grads.rows.find(row) < 0;
  for (int64_t at = (isPadding ? 0 : a.range.count()) + threadIdx.x;
       at < a.range.rows; at += blockDim.x)
    store(logits + at, Floats<1>{});
  if (isPadding)
    return;
  float logSumExp = a.statistics.combine(row).logSumExp;
  float scale = a.grads.rows.scale(row), slope = a.grads.entropyGrad(row);
  float base = a.grads.total(row) + slope * a.grads.entropy(row);

  // The entries' two terms nearly cancel, so they are summed before rounding.
  for (int64_t entry = threadIdx.x; entry < a.grads.entries();
       entry += blockDim.x) {
    int64_t column = a.range.find(a.grads.id(row, entry));
    bool isOwn = column >= 0 && a.grads.isFirst(row, entry);
    ownColumns[entry] = isOwn ? static_cast<int>(column) : -1;
    if (!isOwn)
      continue;
    Floats<1> capped = a.cap(load<1>(logits + column));
    float logProb = capped[0] * scale - logSumExp;
    float sum = a.grads.sumFrom(row, entry);
    float gradient =
        -sum * expm1f(logProb) - expf(logProb) * (base - sum + slope * logProb);
    ownGrads[entry] = a.cap.differentiate(capped, {gradient * scale})[0];
  }
  __syncthreads();
  a.forEachVector([&](auto width, int at) {
    constexpr int n = decltype(width)::value;
    Floats<n> values = a.cap(load<n>(logits + at)), grads;
    for (int i = 0; i < n; ++i) {
      float logProb = values[i] * scale - logSumExp;
      grads[i] =
          -scale * fastExp2(logProb * log2OfE) * (base + slope * logProb);
    }
    store(logits + at, a.cap.differentiate(values, grads));
  });
  __syncthreads();
  for (int64_t entry = threadIdx.x; entry < a.grads.entries();
       entry += blockDim.x)
    if (ownColumns[entry] >= 0)
      store(logits + ownColumns[entry], Floats<1>{ownGrads[entry]});
}

void addLaunches(const kernels::LogProbsGrad<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(logProbsGradKernel, gridOfRows(call.logits),
               {Logits(call), Statistics(call.statistics), LogProbGrads(call)});
}

struct WeightedSumArguments {
  TargetRows rows;
  const float *values, *weights;
  float *sum;
  int64_t count;
};

/// One block.
__global__ void __launch_bounds__(lossThreads)
    weightedSumKernel(const WeightedSumArguments a) {
  double total = 0;
  for (int64_t row = threadIdx.x; row < a.count; row += lossThreads)
    if (int64_t token = a.rows.find(row); token >= 0)
      total += static_cast<double>(a.weights[row]) * a.values[token];
  total = reduceAlongX(total);
  if (threadIdx.x == 0)
    *a.sum += static_cast<float>(total);
}

void addLaunches(const kernels::WeightedSum<Tensor> &call, Launcher &launcher) {
  launcher.add(weightedSumKernel, {1, lossThreads},
               {TargetRows(call.positions, call.values),
                call.values.at<float>(), call.weights.at<float>(),
                call.sum.at<float>(), call.positions.shape[0]});
}

} // namespace

void addKernel(const kernels::LogProbsKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
