// Log-probabilities from one rank's columns of a tile of logits. Each row of
// the tile is a target, and `positions` says which of the t tokens it belongs
// to. A row whose position is out of range is padding. No two rows share a
// position.

#ifndef SPRUN_SCHEMA_KERNELS_LOGPROBS_H
#define SPRUN_SCHEMA_KERNELS_LOGPROBS_H

#include "schema/Contract.h"
#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct LogProbs {
  static constexpr std::string_view name = "log_probs";
  static constexpr std::string_view summary =
      "Stores at each row's position the log-probability of its label, and its "
      "entropy, from the `statistics` and `entropies` of all n ranks.";

  Operand statistics, entropies, positions, logProbs, entropy;

  static void declare(auto &self, auto &v) {
    v.reads("statistics", self.statistics, "f:nr2");
    v.reads("entropies", self.entropies, "f:nr", optional);
    v.reads("positions", self.positions, "i:r");
    v.updates("log_probs", self.logProbs, "f:t");
    v.updates("entropy", self.entropy, "f:t", optional);
  }

  void check(Conditions &c) const {
    c.require(!entropies == !entropy,
              "entropies and entropy must be given together");
  }
  double work() const { return 2 * statistics.bytes(); }
};

template <typename Operand>
struct PickLogProbs {
  static constexpr std::string_view name = "pick_log_probs";
  static constexpr std::string_view summary =
      "For each row, the log-probabilities of the `ids` at its position, or 0 "
      "for an id that the rank does not have. `soft_cap` and `temperatures` "
      "are those that the statistics were taken with.";

  Operand logits, statistics, range, positions, temperatures, ids, picked;
  std::optional<double> softCap;

  static void declare(auto &self, auto &v) {
    v.reads("logits", self.logits, "A:r|v");
    v.reads("statistics", self.statistics, "f:nr2");
    v.reads("range", self.range, "i:2");
    v.reads("positions", self.positions, "i:r");
    v.reads("temperatures", self.temperatures, "f:t", optional);
    v.reads("ids", self.ids, "i:tk");
    v.writes("picked", self.picked, "f:rk");
    v.scalar("soft_cap", self.softCap);
  }

  void check(Conditions &c) const { checkSoftCap(softCap, c); }
  double work() const { return 3 * picked.bytes(); }
};

template <typename Operand>
struct LikeliestTokens {
  static constexpr std::string_view name = "likeliest_tokens";
  static constexpr std::string_view summary =
      "Stores at each row's position the `count` greatest log-probabilities "
      "among the rank's columns, in falling order, and then their tokens. Of "
      "equal logits, the first comes first. If the rank has too few, the rest "
      "get the token -1. A `count` of 0 takes no time.";

  Operand logits, statistics, range, positions, temperatures, count, likeliest;
  std::optional<double> softCap;

  static void declare(auto &self, auto &v) {
    v.reads("logits", self.logits, "A:r|v");
    v.reads("statistics", self.statistics, "f:nr2");
    v.reads("range", self.range, "i:2");
    v.reads("positions", self.positions, "i:r");
    v.reads("temperatures", self.temperatures, "f:t", optional);
    v.reads("count", self.count, "i:1");
    v.updates("likeliest", self.likeliest, "f:t2k");
    v.scalar("soft_cap", self.softCap);
  }

  void check(Conditions &c) const {
    checkSoftCap(softCap, c);
    c.require(likeliest.shape[2] <= maxFieldWidth, "k must be at most 256");
  }
  /// For the usual count, which is 0.
  double work() const { return count.bytes(); }
};

template <typename Operand>
struct LogProbsGrad {
  static constexpr std::string_view name = "log_probs_grad";
  static constexpr std::string_view summary =
      "Replaces a rank's logits with their gradient, given those of the "
      "label's log-probability, of the entropy, and of the log-probabilities "
      "of `ids`. An id may repeat, and a negative one has no gradient.";

  Operand statistics, labels, range, positions, temperatures, labelGrads,
      entropy, entropyGrads, ids, idGrads, logits;
  std::optional<double> softCap;

  static void declare(auto &self, auto &v) {
    v.reads("statistics", self.statistics, "f:nr2");
    v.reads("labels", self.labels, "i:r");
    v.reads("range", self.range, "i:2");
    v.reads("positions", self.positions, "i:r");
    v.reads("temperatures", self.temperatures, "f:t", optional);
    v.reads("label_grads", self.labelGrads, "f:t", optional);
    v.reads("entropy", self.entropy, "f:t", optional);
    v.reads("entropy_grads", self.entropyGrads, "f:t", optional);
    v.reads("ids", self.ids, "i:tk", optional);
    v.reads("id_grads", self.idGrads, "f:tk", optional);
    v.updates("logits", self.logits, "A:r|v");
    v.scalar("soft_cap", self.softCap);
  }

  void check(Conditions &c) const {
    checkSoftCap(softCap, c);
    c.require(!entropy == !entropyGrads,
              "entropy and entropy_grads must be given together");
    c.require(!ids == !idGrads, "ids and id_grads must be given together");
    c.require(labelGrads || entropyGrads || idGrads,
              "at least one gradient must be given");
    c.require(!ids || ids.shape[1] <= maxFieldWidth, "k must be at most 256");
  }
  double work() const { return 2 * logits.bytes(); }
};

template <typename Operand>
struct WeightedSum {
  static constexpr std::string_view name = "weighted_sum";
  static constexpr std::string_view summary =
      "Adds `weights[i] × values[positions[i]]` to `sum`, for each position "
      "that is in range.";

  Operand values, positions, weights, sum;

  static void declare(auto &self, auto &v) {
    v.reads("values", self.values, "f:t");
    v.reads("positions", self.positions, "i:r");
    v.reads("weights", self.weights, "f:r");
    v.updates("sum", self.sum, "f:1");
  }
};

template <typename Operand>
using LogProbsKernel =
    std::variant<LogProbs<Operand>, PickLogProbs<Operand>,
                 LikeliestTokens<Operand>, LogProbsGrad<Operand>,
                 WeightedSum<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_LOGPROBS_H
