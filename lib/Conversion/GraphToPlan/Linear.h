// The matrices of a linear layer's three GEMMs, in any precision.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_LINEAR_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_LINEAR_H

#include "Lowering.h"

namespace spcc::lowering {

/// As one [out, in], for a layer that reads `input`.
View joinWeights(Lowering &l, mlir::ValueRange weights, mlir::Value input);
/// As one [tokens, features].
View joinFeatures(Lowering &l, mlir::ValueRange values);

/// Calls `add` with each run of the weights' gradients that follow each other
/// in memory, as [out, in], and with the index of its first row among all.
void forEachWeightSum(Lowering &l, mlir::ValueRange sums, mlir::Value input,
                      llvm::function_ref<void(const View &, int64_t)> add);

template <typename OpType>
mlir::LogicalResult placeOutputs(OpType op, Lowering &l) {
  l.requestSideBySide(op.getOutputs());
  return mlir::success();
}

template <typename OpType>
mlir::LogicalResult placeGradients(OpType op, Lowering &l) {
  l.requestSideBySide(op.getGradients());
  return mlir::success();
}

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_LINEAR_H
