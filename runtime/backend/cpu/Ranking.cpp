// The loss over pairs of answers. A row has few, so one thread does it.

#include "backend/Rankings.h"
#include "backend/cpu/Kernels.h"

#include <cmath>

namespace sprun::cpu {
namespace {

void rankingLoss(const KernelCall &call, Team &) {
  Rankings rankings(call);
  float *rewards = call["rewards"].at<float>();
  double loss = 0, accuracy = 0, margin = 0;
  for (int64_t slot = 0; slot < rankings.slots(); ++slot) {
    rewards[slot] = rankings.reward(slot);
    for (int64_t worse = slot + 1; worse < rankings.end(slot); ++worse) {
      double lead = rewards[slot] - rankings.reward(worse);
      double weight = rankings.weight(slot);
      loss += weight *
              (std::log1p(std::exp(-std::abs(lead))) - std::min(lead, 0.0));
      accuracy += lead > 0 ? weight : 0;
      margin += weight * lead;
    }
  }
  *call["loss"].at<float>() += static_cast<float>(loss);
  *call["accuracy"].at<float>() += static_cast<float>(accuracy);
  *call["margin"].at<float>() += static_cast<float>(margin);
}

void rankingLossGrad(const KernelCall &call, Team &) {
  Rankings rankings(call);
  float *gradient = call["gradient"].at<float>();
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

} // namespace

void addRankingKernels(KernelTable &table) {
  table["ranking_loss"] = {rankingLoss};
  table["ranking_loss_grad"] = {rankingLossGrad};
}

} // namespace sprun::cpu
