// What the passes that save memory need to know of a program's values.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ACTIVATIONS_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ACTIVATIONS_H

#include "spcc/Dialect/Graph/IR/Regions.h"

#include "llvm/ADT/SetVector.h"

namespace spcc::graph {

/// Whether the value is a parameter, however it is stored and sharded, or a
/// function of parameters alone. This and the functions below need the
/// program's regions to be open.
bool isWeight(mlir::Value value);

/// The values that have features for each token and depend on a weight. A
/// router's choices and an output layer's results are not among them, so they
/// are never recomputed.
llvm::DenseSet<mlir::Value> findActivations(ProgramOp program);

/// Whether the operand belongs to the arithmetic of a loss, and so may be f32
/// under any compute precision.
inline bool isLossOperand(mlir::OpOperand &use) {
  if (auto layer = llvm::dyn_cast<LinearLogProbsOp>(use.getOwner()))
    return use.get() == layer.getTemperatures() || use.get() == layer.getIds();
  return llvm::isa<TargetMeanOp, SlotSumOp>(use.getOwner());
}

/// Pointwise ops around a nonlinearity, and the projections on all sides of
/// them. No other op uses the values inside, so they can be computed and freed
/// a few tokens at a time.
struct Mlp {
  llvm::SetVector<mlir::Operation *> ops;
  llvm::SetVector<mlir::Value> inside;
};

llvm::SmallVector<Mlp, 0> findMlps(ProgramOp program);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ACTIVATIONS_H
