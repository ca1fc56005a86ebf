// The loss over pairs of answers. A row has few, so one thread does it.

#include "backend/Rankings.h"
#include "backend/cpu/Kernels.h"

#include <cmath>

namespace sprun::cpu {
namespace {

void rankingLoss(const kernels::RankingLoss<Tensor> &call, Team &) {
  Rankings rankings(call.scores, call.rankings, call.reference);
  float *rewards = call.rewards.at<float>();
  double loss = 0, accuracy = 0, margin = 0, chosen = 0, rejected = 0;
  for (int64_t slot = 0; slot < rankings.slots(); ++slot) {
    rewards[slot] = rankings.reward(slot);
    for (int64_t worse = slot + 1; worse < rankings.end(slot); ++worse) {
      double lead = rewards[slot] - rankings.reward(worse);
      double weight = rankings.weight(slot);
      loss += weight *
              (std::log1p(std::exp(-std::abs(lead))) - std::min(lead, 0.0));
      accuracy += lead > 0 ? weight : 0;
      margin += weight * lead;
      chosen += weight * rewards[slot];
      rejected += weight * rankings.reward(worse);
    }
  }
  auto addTo = [](const Tensor &total, double own) {
    if (total)
      *total.at<float>() += static_cast<float>(own);
  };
  addTo(call.loss, loss);
  addTo(call.accuracy, accuracy);
  addTo(call.margin, margin);
  addTo(call.chosen, chosen);
  addTo(call.rejected, rejected);
}

void rankingLossGrad(const kernels::RankingLossGrad<Tensor> &call, Team &) {
  Rankings rankings(call.scores, call.rankings, call.reference);
  float *gradient = call.gradient.at<float>();
  for (int64_t slot = 0; slot < rankings.slots(); ++slot) {
    double sum = 0;
    for (int64_t other = rankings.first(slot); other < rankings.end(slot);
         ++other) {
      double sign = (other > slot) - (other < slot);
      sum -= sign / (1 + std::exp(sign * (rankings.reward(slot) -
                                          rankings.reward(other))));
    }
    gradient[slot] =
        static_cast<float>(sum * rankings.weight(slot) * rankings.slope(slot));
  }
}

Task taskFor(const kernels::RankingLoss<Tensor> &call, Team &team) {
  return makeTask(call, team, rankingLoss);
}

Task taskFor(const kernels::RankingLossGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, rankingLossGrad);
}

} // namespace

Task prepareKernel(const kernels::RankingKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace sprun::cpu
