// Choosing experts, and sorting the choices.

#include "backend/Routing.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Map.cuh"
#include "backend/cuda/kernels/Reduce.cuh"

namespace sprun::cuda {
namespace {

constexpr int topKWarps = 4;

struct TopKArguments {
  Rows<float> scores;
  const int32_t *isToken;
  Rows<int32_t> choices;
  int64_t rows;
  int experts, k, groups, topGroups;
};

/// A bit for each of the best groups. A lane scores one group.
__device__ uint32_t chooseGroups(const TopKArguments &a, const float *scores,
                                 int lane) {
  static_assert(kernels::maxExpertGroups <= warpLanes);
  if (a.topGroups == a.groups)
    return ~0U;
  int size = a.experts / a.groups, better = 0;
  uint64_t merit = lane < a.groups
                       ? meritOf(scoreOfGroup(scores + lane * size, size), lane)
                       : 0;
  for (int group = 0; group < a.groups; ++group)
    better += __shfl_sync(allLanes, merit, group) > merit;
  return __ballot_sync(allLanes, better < a.topGroups);
}

/// A warp for each row. Each round finds the best below the last round's.
__global__ void __launch_bounds__(topKWarps *warpLanes)
    topKKernel(const __grid_constant__ TopKArguments a) {
  int64_t row = int64_t{blockIdx.x} * topKWarps + threadIdx.y;
  int lane = threadIdx.x;
  if (row >= a.rows)
    return;
  if (a.isToken && a.isToken[row] == 0) {
    for (int place = lane; place < a.k; place += warpLanes)
      a.choices[row][place] = -1;
    return;
  }
  const float *scores = a.scores[row];
  uint32_t open = chooseGroups(a, scores, lane);
  int size = a.experts / a.groups;
  uint64_t ceiling = UINT64_MAX;
  for (int place = 0; place < a.k; ++place) {
    uint64_t best = 0;
    for (int index = lane; index < a.experts; index += warpLanes) {
      uint64_t merit = meritOf(scores[index], index);
      if (merit <= ceiling && (open == ~0U || open >> index / size & 1))
        best = max(best, merit);
    }
    best = reduceLanes(best, Larger());
    if (lane == 0)
      a.choices[row][place] = indexOfMerit(best);
    ceiling = best - 1;
  }
}

void addLaunches(const kernels::TopK<Tensor> &call, Launcher &launcher) {
  int64_t rows = call.scores.shape[0];
  launcher.add(
      topKKernel, {divideUp(rows, topKWarps), {warpLanes, topKWarps}},
      {Rows<float>(call.scores), call.isToken.at<int32_t>(),
       Rows<int32_t>(call.choices.at<int32_t>(), call.choices.shape[1]), rows,
       static_cast<int>(call.scores.shape[1]),
       static_cast<int>(call.choices.shape[1]),
       static_cast<int>(call.groups.value_or(1)),
       static_cast<int>(call.topGroups.value_or(1))});
}

struct Take {
  Rows<float> values, taken;
  Rows<int32_t> choices;
  RowRange experts;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> result;
    for (int i = 0; i < N; ++i) {
      int64_t expert = experts.find(choices[row][column + i]);
      result[i] = expert < 0 ? 0 : values[row][expert];
    }
    store(taken[row] + column, result);
  }
};

void addLaunches(const kernels::Take<Tensor> &call, Launcher &launcher) {
  const Tensor &taken = call.taken;
  addMap(launcher, taken.shape[0], taken.shape[1], {taken},
         Take{Rows<float>(call.values), Rows<float>(taken),
              Rows<int32_t>(call.choices), RowRange({}, call.values.shape[1])});
}

struct TakeGrad {
  Rows<float> gradient, dvalues;
  Rows<int32_t> choices;
  int64_t k;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> sums{};
    for (int64_t slot = 0; slot < k; ++slot) {
      int64_t distance = choices[row][slot] - column;
      float term = gradient[row][slot];
      for (int i = 0; i < N; ++i)
        sums[i] += distance == i ? term : 0;
    }
    store(dvalues[row] + column, sums);
  }
};

void addLaunches(const kernels::TakeGrad<Tensor> &call, Launcher &launcher) {
  const Tensor &dvalues = call.dvalues;
  addMap(launcher, dvalues.shape[0], dvalues.shape[1], {dvalues},
         TakeGrad{Rows<float>(call.gradient), Rows<float>(dvalues),
                  Rows<int32_t>(call.choices), call.choices.shape[1]});
}

/// A block for each expert reads all the choices. They come from L2, and that
/// spares a pass between blocks and its workspace.
constexpr int scanWarps = 32, scanThreads = scanWarps * warpLanes;

struct SortArguments {
  const int32_t *choices;
  int32_t *offsets, *slots, *places;
  RowRange experts;
  int64_t count;
  int capacity;
};

/// Each warp has a stretch of the choices. It counts, and then it places.
__global__ void __launch_bounds__(scanThreads)
    sortByExpertKernel(const __grid_constant__ SortArguments a) {
  int lane = threadIdx.x, warp = threadIdx.y;
  int64_t own = blockIdx.x, first = a.experts.first(), held = a.experts.count();
  int64_t stretch = divideUp(a.count, scanThreads) * warpLanes;
  int64_t begin = warp * stretch, end = min(begin + stretch, a.count);
  auto expertAt = [&](int64_t slot) -> int64_t {
    int64_t expert = slot < end ? a.choices[slot] - first : -1;
    return expert >= 0 && expert < held ? expert : -1;
  };

  int lower = 0, equal = 0;
#pragma unroll 4
  for (int64_t slot = begin + lane; slot < end; slot += warpLanes) {
    int64_t expert = expertAt(slot);
    lower += expert >= 0 && expert < own;
    equal += expert == own;
  }
  __shared__ int lowerByWarp[scanWarps], equalByWarp[scanWarps];
  lower = reduceLanes(lower);
  equal = reduceLanes(equal);
  if (lane == 0) {
    lowerByWarp[warp] = lower;
    equalByWarp[warp] = equal;
  }
  __syncthreads();
  int next =
      reduceLanes(lowerByWarp[lane] + (lane < warp ? equalByWarp[lane] : 0));
  // Only a token that chose an expert twice could overflow the buffer.
  if (lane == 0 && warp == scanWarps - 1)
    a.offsets[own + 1] = min(next + equal, a.capacity);
  if (lane == 0 && warp == 0 && own == 0)
    a.offsets[0] = 0;

  constexpr int ahead = 4;
  for (int64_t start = begin; start < end; start += ahead * warpLanes) {
    int64_t experts[ahead];
#pragma unroll
    for (int step = 0; step < ahead; ++step)
      experts[step] = expertAt(start + step * warpLanes + lane);
#pragma unroll
    for (int step = 0; step < ahead; ++step) {
      int64_t slot = start + step * warpLanes + lane;
      uint32_t owners = __ballot_sync(allLanes, experts[step] == own);
      int place = next + __popc(owners & ((1U << lane) - 1));
      next += __popc(owners);
      if (experts[step] == own && place < a.capacity) {
        a.slots[place] = static_cast<int32_t>(slot);
        a.places[slot] = place;
      } else if (slot < end && max(experts[step], int64_t{0}) == own) {
        // The first block also marks the choices of other ranks' experts.
        a.places[slot] = -1;
      }
    }
  }
}

void addLaunches(const kernels::SortByExpert<Tensor> &call,
                 Launcher &launcher) {
  ExpertRuns runs(call.offsets, call.slots);
  launcher.add(sortByExpertKernel, {runs.experts, {warpLanes, scanWarps}},
               {call.choices.at<int32_t>(), call.offsets.at<int32_t>(),
                call.slots.at<int32_t>(), call.places.at<int32_t>(),
                RowRange(call.range, runs.experts),
                elementCount(call.choices.shape), runs.capacity});
}

struct CountArguments {
  const int32_t *choices;
  float *counts;
  int64_t count;
};

__global__ void __launch_bounds__(scanThreads)
    countChoicesKernel(const __grid_constant__ CountArguments a) {
  int own = blockIdx.x, times = 0;
#pragma unroll 4
  for (int64_t slot = threadIdx.x; slot < a.count; slot += scanThreads)
    times += a.choices[slot] == own;
  times = reduceAlongX(times);
  if (threadIdx.x == 0)
    a.counts[own] += static_cast<float>(times);
}

void addLaunches(const kernels::CountChoices<Tensor> &call,
                 Launcher &launcher) {
  launcher.add(countChoicesKernel, {call.counts.shape[0], scanThreads},
               {call.choices.at<int32_t>(), call.counts.at<float>(),
                elementCount(call.choices.shape)});
}

} // namespace

void addKernel(const kernels::RoutingKernel<Tensor> &call, Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
