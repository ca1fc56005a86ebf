// The loss over pairs of answers.

#include "backend/Rankings.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Reduce.cuh"

namespace sprun::cuda {
namespace {

constexpr int rankingThreads = 256;

struct RankingLossArguments : Rankings {
  float *loss, *accuracy, *margin, *rewards, *chosen, *rejected;
};

/// One block.
__global__ void __launch_bounds__(rankingThreads)
    rankingLossKernel(const RankingLossArguments a) {
  double loss = 0, accuracy = 0, margin = 0, chosen = 0, rejected = 0;
  for (int64_t slot = threadIdx.x; slot < a.slots(); slot += rankingThreads) {
    float reward = a.rewards[slot] = a.reward(slot);
    for (int64_t worse = slot + 1; worse < a.end(slot); ++worse) {
      // Not fused with the reward's product: equal rewards must give exactly 0.
      float lead = __fsub_rn(reward, a.reward(worse));
      double weight = a.weight(slot);
      loss += weight * (log1pf(expf(-fabsf(lead))) - fminf(lead, 0));
      accuracy += lead > 0 ? weight : 0;
      margin += weight * lead;
      chosen += weight * reward;
      rejected += weight * a.reward(worse);
    }
  }
  auto addTo = [](float *total, double own) {
    own = reduceAlongX(own);
    if (threadIdx.x == 0 && total)
      *total += static_cast<float>(own);
  };
  addTo(a.loss, loss);
  addTo(a.accuracy, accuracy);
  addTo(a.margin, margin);
  addTo(a.chosen, chosen);
  addTo(a.rejected, rejected);
}

void addLaunches(const kernels::RankingLoss<Tensor> &call, Launcher &launcher) {
  launcher.add(rankingLossKernel, {1, rankingThreads},
               {Rankings(call.scores, call.rankings, call.reference),
                call.loss.at<float>(), call.accuracy.at<float>(),
                call.margin.at<float>(), call.rewards.at<float>(),
                call.chosen.at<float>(), call.rejected.at<float>()});
}

struct RankingGradArguments : Rankings {
  float *gradient;
};

__global__ void __launch_bounds__(rankingThreads)
    rankingLossGradKernel(const RankingGradArguments a) {
  int64_t slot = int64_t{blockIdx.x} * rankingThreads + threadIdx.x;
  if (slot >= a.slots())
    return;
  float sum = 0;
  for (int64_t other = a.first(slot); other < a.end(slot); ++other) {
    auto sign = static_cast<float>((other > slot) - (other < slot));
    sum -= sign / (1 + expf(sign * (a.reward(slot) - a.reward(other))));
  }
  a.gradient[slot] = sum * a.weight(slot) * a.slope(slot);
}

void addLaunches(const kernels::RankingLossGrad<Tensor> &call,
                 Launcher &launcher) {
  RankingGradArguments arguments{
      Rankings(call.scores, call.rankings, call.reference),
      call.gradient.at<float>()};
  launcher.add(rankingLossGradKernel,
               {divideUp(arguments.slots(), rankingThreads), rankingThreads},
               arguments);
}

} // namespace

void addKernel(const kernels::RankingKernel<Tensor> &call, Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
