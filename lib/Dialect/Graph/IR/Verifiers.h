// Checks that several kinds of op share.

#ifndef SPCC_LIB_DIALECT_GRAPH_IR_VERIFIERS_H
#define SPCC_LIB_DIALECT_GRAPH_IR_VERIFIERS_H

#include "schema/kernels/Declaration.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

template <typename OpType>
mlir::LogicalResult verifySoftCap(OpType op) {
  if (mlir::FloatAttr cap = op.getSoftCapAttr();
      cap && !sprun::kernels::isSoftCap(cap.getValueAsDouble()))
    return op.emitOpError("must have a soft_cap from 1e-6 to 1e6");
  return mlir::success();
}

inline mlir::LogicalResult verifySlots(mlir::Operation *op, mlir::Value slots,
                                       mlir::Value targets) {
  if (tensorType(slots).getShape() != tensorType(targets).getShape())
    return op->emitOpError("must have a slot for each token");
  return mlir::success();
}

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_IR_VERIFIERS_H
