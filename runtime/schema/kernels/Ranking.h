// The pairwise loss over ranked answers.

#ifndef SPRUN_SCHEMA_KERNELS_RANKING_H
#define SPRUN_SCHEMA_KERNELS_RANKING_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct RankingLoss {
  static constexpr std::string_view name = "ranking_loss";
  static constexpr std::string_view summary =
      "Stores each slot's reward, which is scale × score, or scale × "
      "(`reference` − score). For each pair of answers, it adds the weighted "
      "loss, correctness and difference of rewards to `loss`, `accuracy` and "
      "`margin`, and the two rewards to `chosen` and `rejected`.";

  Operand scores, rankings, reference, loss, accuracy, margin, rewards, chosen,
      rejected;

  static void declare(auto &self, auto &v) {
    v.reads("scores", self.scores, "f:bn");
    v.reads("rankings", self.rankings, "f:b4n");
    v.reads("reference", self.reference, "f:bn", optional);
    v.updates("loss", self.loss, "f:1");
    v.updates("accuracy", self.accuracy, "f:1");
    v.updates("margin", self.margin, "f:1");
    v.writes("rewards", self.rewards, "f:bn");
    v.updates("chosen", self.chosen, "f:1", optional);
    v.updates("rejected", self.rejected, "f:1", optional);
  }
};

template <typename Operand>
struct RankingLossGrad {
  static constexpr std::string_view name = "ranking_loss_grad";
  static constexpr std::string_view summary =
      "The gradient of `ranking_loss` by the scores.";

  Operand scores, rankings, reference, gradient;

  static void declare(auto &self, auto &v) {
    v.reads("scores", self.scores, "f:bn");
    v.reads("rankings", self.rankings, "f:b4n");
    v.reads("reference", self.reference, "f:bn", optional);
    v.writes("gradient", self.gradient, "f:bn");
  }
};

template <typename Operand>
using RankingKernel =
    std::variant<RankingLoss<Operand>, RankingLossGrad<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_RANKING_H
