// The losses that are a few maps of each target's log-probability. docs/rl.md
// has their formulas.

#ifndef SPCC_LIB_IMPORT_TOKENLOSSES_H
#define SPCC_LIB_IMPORT_TOKENLOSSES_H

#include "ModelBuilder.h"

namespace spcc::import {

/// What the logits are made of.
struct OutputLayer {
  mlir::Value hidden, weight;
  double softCap;
};

/// These add the program's outputs.
void addPolicyLoss(ModelBuilder &model, const OutputLayer &layer);
/// A token may have up to `topK` of the teacher's log-probabilities.
void addDistillationLoss(ModelBuilder &model, const OutputLayer &layer,
                         int64_t topK);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_TOKENLOSSES_H
