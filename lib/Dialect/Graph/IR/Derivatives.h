// The scalar ops that a map's body may have, and their derivatives.

#ifndef SPCC_LIB_DIALECT_GRAPH_IR_DERIVATIVES_H
#define SPCC_LIB_DIALECT_GRAPH_IR_DERIVATIVES_H

#include "spcc/Dialect/Graph/IR/Scalar.h"

namespace spcc::graph {

bool hasDerivative(mlir::Operation *op);

/// Differentiates `body` in reverse mode, at the point `arguments`, which are
/// in the body being built. Returns the gradient of argument `index`, given
/// that of the result, or the literal 0 if the result does not vary with it.
Scalar differentiateBody(mlir::Block &body, unsigned index,
                         llvm::ArrayRef<Scalar> arguments, Scalar gradient);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_IR_DERIVATIVES_H
