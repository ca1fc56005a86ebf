// What the passes that save memory need to know of a program's values.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ACTIVATIONS_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ACTIVATIONS_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "llvm/ADT/SetVector.h"

namespace spcc::graph {

/// Whether it is a parameter, however it is stored and shared.
bool isWeight(mlir::Value value);

/// The values with features for each token that depend on a weight.
llvm::DenseSet<mlir::Value> findActivations(mlir::Block &block);

/// Pointwise ops around a non-linear one, and the projections on all sides of
/// them. No other op sees the values inside, so each token's can come and go
/// alone.
struct Mlp {
  llvm::SetVector<mlir::Operation *> ops;
  llvm::SetVector<mlir::Value> inside;
};

llvm::SmallVector<Mlp, 0> findMlps(mlir::Block &block);

void eraseDeadOps(mlir::Block &block);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ACTIVATIONS_H
