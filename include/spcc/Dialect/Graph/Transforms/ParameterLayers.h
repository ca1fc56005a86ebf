#ifndef SPCC_DIALECT_GRAPH_TRANSFORMS_PARAMETERLAYERS_H
#define SPCC_DIALECT_GRAPH_TRANSFORMS_PARAMETERLAYERS_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

/// Numbers the layers that have parameters from 0, as --keep-gathered counts
/// them. A parameter that several layers read belongs to the first. A layer
/// has one number in the model and in DPO's reference.
class ParameterLayers {
public:
  explicit ParameterLayers(ProgramOp program);

  int64_t of(ParameterOp op) const {
    return byKey.at(op.getCheckpoint().getKey());
  }
  int64_t count() const { return total; }
  bool isFrozenCopy(ParameterOp op) const {
    return op.getFrozen() && trained.contains(op.getCheckpoint().getKey());
  }

private:
  llvm::DenseSet<mlir::StringAttr> trained;
  llvm::DenseMap<mlir::StringAttr, int64_t> byKey;
  int64_t total = 0;
};

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_TRANSFORMS_PARAMETERLAYERS_H
