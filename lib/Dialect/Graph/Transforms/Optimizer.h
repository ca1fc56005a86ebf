// The state that training keeps, and the programs that change it.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_OPTIMIZER_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_OPTIMIZER_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

struct ParameterState {
  /// What the forward pass reads. An f32 weight is its own master.
  VariableOp weight, master;
  VariableOp gradient, firstMoment, secondMoment;
};

/// The gradient is accumulated as a partial sum over `partial`, less any axes
/// that ZeRO cuts it over.
ParameterState declareState(mlir::OpBuilder &builder, ParameterOp parameter,
                            llvm::ArrayRef<Axis> partial);

/// An output, and its sum over a step's micro-batches.
struct Total {
  mlir::StringAttr name;
  VariableOp sum;
};

/// Adds @load_weights, @reset_optimizer, @begin_step and @update.
void buildOptimizerPrograms(mlir::ModuleOp module,
                            llvm::MutableArrayRef<ParameterState> states,
                            llvm::ArrayRef<Total> totals);

/// Adds @freeze_weights, which assigns each master to its frozen copy.
void buildFreezeProgram(
    mlir::ModuleOp module,
    llvm::ArrayRef<std::pair<VariableOp, VariableOp>> mastersAndCopies);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_OPTIMIZER_H
