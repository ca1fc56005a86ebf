// Cross-entropy on one rank's columns of a tile of logits.

#ifndef SPRUN_SCHEMA_KERNELS_LOSS_H
#define SPRUN_SCHEMA_KERNELS_LOSS_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct SoftmaxStatistics {
  static constexpr std::string_view name = "softmax_statistics";
  static constexpr std::string_view summary =
      "For each row of a rank's logits: their log-sum-exp, and the label's "
      "logit, or 0 if another rank has that column. A `soft_cap` c first "
      "takes each logit x to c × tanh(x / c). `best` gets the largest logit, "
      "and the first token that has it. With `temperatures`, the capped logits "
      "are divided by the one at the row's position. `entropies` gets the "
      "entropy of the softmax over the rank's columns.";

  Operand logits, labels, range, positions, temperatures, statistics, best,
      entropies;
  std::optional<double> softCap;

  static void declare(auto &self, auto &v) {
    v.reads("logits", self.logits, "A:r|v");
    v.reads("labels", self.labels, "i:r");
    v.reads("range", self.range, "i:2");
    v.reads("positions", self.positions, "i:r", optional);
    v.reads("temperatures", self.temperatures, "f:t", optional);
    v.writes("statistics", self.statistics, "f:r2");
    v.writes("best", self.best, "f:r2", optional);
    v.writes("entropies", self.entropies, "f:r", optional);
    v.scalar("soft_cap", self.softCap);
  }

  void check(Conditions &c) const {
    checkSoftCap(softCap, c);
    c.require(!positions == !temperatures,
              "positions and temperatures must be given together");
  }
};

template <typename Operand>
struct CrossEntropy {
  static constexpr std::string_view name = "cross_entropy";
  static constexpr std::string_view summary =
      "Computes each row's loss from the statistics of all n ranks. It adds "
      "the weighted losses to `loss`, and each unweighted one to its slot of "
      "`slot_losses`. `factors` multiply the weights.";

  Operand statistics, weights, slots, factors, loss, slotLosses;

  static void declare(auto &self, auto &v) {
    v.reads("statistics", self.statistics, "f:nr2");
    v.reads("weights", self.weights, "f:r");
    v.reads("slots", self.slots, "i:r", optional);
    v.reads("factors", self.factors, "f:r", optional);
    v.updates("loss", self.loss, "f:1");
    v.updates("slot_losses", self.slotLosses, "f:s", optional);
  }

  void check(Conditions &c) const {
    c.require(!slots == !slotLosses,
              "slots and slot_losses must be given together");
  }
};

template <typename Operand>
struct CrossEntropyGrad {
  static constexpr std::string_view name = "cross_entropy_grad";
  static constexpr std::string_view summary =
      "Replaces a rank's logits with the weighted loss's gradient by them. "
      "`soft_cap` is the one that the statistics were taken with. `factors` "
      "multiply the weights.";

  Operand statistics, weights, labels, range, factors, logits;
  std::optional<double> softCap;

  static void declare(auto &self, auto &v) {
    v.reads("statistics", self.statistics, "f:nr2");
    v.reads("weights", self.weights, "f:r");
    v.reads("labels", self.labels, "i:r");
    v.reads("range", self.range, "i:2");
    v.reads("factors", self.factors, "f:r", optional);
    v.updates("logits", self.logits, "A:r|v");
    v.scalar("soft_cap", self.softCap);
  }

  void check(Conditions &c) const { checkSoftCap(softCap, c); }
};

template <typename Operand>
struct CountCorrect {
  static constexpr std::string_view name = "count_correct";
  static constexpr std::string_view summary =
      "Adds to `accuracy` the weight of each row whose label is the likeliest "
      "token, by the `best` of all n ranks. Of equal logits, the first wins.";

  Operand best, labels, weights, accuracy;

  static void declare(auto &self, auto &v) {
    v.reads("best", self.best, "f:nr2");
    v.reads("labels", self.labels, "i:r");
    v.reads("weights", self.weights, "f:r");
    v.updates("accuracy", self.accuracy, "f:1");
  }
};

template <typename Operand>
using LossKernel =
    std::variant<SoftmaxStatistics<Operand>, CrossEntropy<Operand>,
                 CrossEntropyGrad<Operand>, CountCorrect<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_LOSS_H
