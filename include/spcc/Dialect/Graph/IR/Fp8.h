// The rounding of rows to FP8, as a kernel's scalar code.

#ifndef SPCC_DIALECT_GRAPH_IR_FP8_H
#define SPCC_DIALECT_GRAPH_IR_FP8_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

/// A value's reduction over the last dimension.
Scalar across(Reduction kind, Scalar value);

/// Gives each of `values` divided by their row's one scale, and then that
/// scale. The store to FP8 does the rounding.
llvm::SmallVector<Scalar> scaleForFp8(llvm::ArrayRef<Scalar> values);

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_FP8_H
