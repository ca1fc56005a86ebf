// An output layer's logits, for a tile of the targets and a rank's slice of the
// vocabulary.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOGITS_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOGITS_H

#include "Targets.h"

namespace spcc::lowering {

inline int64_t getVocabulary(mlir::Value table) {
  return graph::tensorType(table).getDimSize(0);
}

/// The first token of the rank's rows of `table`, and how many of those rows
/// are not padding.
View getTokenRange(Lowering &l, mlir::Value table);

/// What an output layer and its gradient have in common.
struct OutputLayer {
  template <typename OpType>
  explicit OutputLayer(OpType op)
      : hidden(op.getHidden()), weight(op.getWeight()),
        targets(op.getTargets()), bias(op.getBias()),
        softCap(optionalScalar(op.getSoftCapAttr())) {}

  /// Those that share the vocabulary.
  graph::Axes getAxes() const { return graph::Sharding::of(weight).dims[0]; }

  mlir::Value hidden, weight, targets, bias;
  std::optional<double> softCap;
  /// Optional, with a number for each token.
  View temperatures;
  /// Optional. The weights of the targets that are predicted are added to it.
  View accuracy;
  bool needsEntropies = false;
};

struct LossTile : TargetTile {
  View logits;
  /// Each rank's log-sum-exp and label's logit, for each target.
  View statistics;
  /// Each rank's entropy for each target, if the layer needs those.
  View entropies;
};

void forEachLossTile(const OutputLayer &layer, Lowering &l,
                     llvm::function_ref<void(const LossTile &)> finish);

/// Computes the gradients of the layer's operands. `differentiate` replaces a
/// tile's logits with their gradient. `results` are the gradients of the hidden
/// state, of the weight, and of any bias.
void lowerLogitGrads(const OutputLayer &layer, mlir::ValueRange results,
                     Lowering &l,
                     llvm::function_ref<void(const LossTile &)> differentiate);

/// Fills in an output layer's results for each target. Any may be null.
class TokenScores {
public:
  TokenScores(Lowering &l, mlir::Value logProbs, mlir::Value entropy,
              mlir::Value likeliest);

  bool hasEntropy() const { return static_cast<bool>(entropy); }
  void addTile(const OutputLayer &layer, const LossTile &tile) const;

private:
  Lowering &l;
  View logProbs, entropy, likeliest, count;
};

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOGITS_H
