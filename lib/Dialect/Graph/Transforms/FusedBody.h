// Turns a run of ops into one graph.fused.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_FUSEDBODY_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_FUSEDBODY_H

#include "Elements.h"

#include "llvm/ADT/SetVector.h"

namespace spcc::graph {

using Members = llvm::SetVector<mlir::Operation *>;

/// Whether the op has no kernel but a generated one.
inline bool needsGeneratedKernel(mlir::Operation *op) {
  return llvm::isa<MapOp, SumOp, MaxOp, StopGradientOp, ToFp8Op>(op);
}

/// Whether graph-fuse-maps takes the op.
bool canBeFused(mlir::Operation *op);

/// The values that the members use and do not make, and those that they make
/// for other ops.
llvm::SmallVector<mlir::Value> findInputs(const Members &members);
llvm::SmallVector<mlir::Value> findOutputs(const Members &members);

/// Replaces the members with one op, at the place of the last.
FusedOp replaceWithFused(const Members &members, mlir::RankedTensorType domain);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_FUSEDBODY_H
