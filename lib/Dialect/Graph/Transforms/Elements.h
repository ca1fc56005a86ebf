// What each op that can be fused computes for one element.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ELEMENTS_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ELEMENTS_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

inline bool isReduction(mlir::Operation *op) {
  return llvm::isa<SumOp, MaxOp, BiasGradOp>(op);
}

/// Appends to `body` the code for an element of each of the op's results. A sum
/// over any dimension but the last is left to whoever stores it.
llvm::SmallVector<Scalar> buildElements(mlir::Operation *op,
                                        llvm::ArrayRef<Scalar> operands,
                                        mlir::Block &body);

/// An element of `tensor` as it would be stored. If fused ops use that, they
/// compute the same bits however they are grouped, and so under recomputation.
Scalar roundLike(mlir::Value tensor, Scalar element);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_ELEMENTS_H
