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

/// The gradient is accumulated as a partial sum over `partial`.
ParameterState declareState(mlir::OpBuilder &builder, ParameterOp parameter,
                            llvm::ArrayRef<Axis> partial);

/// Adds @load_weights, @reset_optimizer, @begin_step and @update.
void buildOptimizerPrograms(mlir::ModuleOp module,
                            llvm::MutableArrayRef<ParameterState> states,
                            VariableOp loss);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_OPTIMIZER_H
