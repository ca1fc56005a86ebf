// What part an instruction has in an optimizer step.

#ifndef SPCC_DIALECT_PLAN_IR_STEPWORK_H
#define SPCC_DIALECT_PLAN_IR_STEPWORK_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::plan {

/// On a launch that fills or empties a buffer of a collective in the last
/// micro-batch. The runtime skips such a launch with its collective.
constexpr llvm::StringLiteral inLastMicroBatch = "in_last_micro_batch";

/// On the collectives that plan-narrow-gradients makes.
constexpr llvm::StringLiteral sendsGradients = "sends_gradients";

inline MicroBatches getMicroBatches(InstructionOpInterface op) {
  if (auto collective = llvm::dyn_cast<CollectiveOp>(*op))
    return collective.getMicroBatches();
  return op->getDiscardableAttr(inLastMicroBatch) ? MicroBatches::Last
                                                  : MicroBatches::Every;
}

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_IR_STEPWORK_H
