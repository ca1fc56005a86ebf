// What the passes that place mesh axes have in common.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_POLICY_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_POLICY_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include <numeric>

namespace spcc::graph {

/// The axes that specialisation gives the mesh, the slowest first.
namespace axis_names {
/// The part of data parallelism that crosses nodes, if ZeRO leaves it alone.
constexpr llvm::StringLiteral node = "node";
constexpr llvm::StringLiteral data = "dp";
/// The faster part of dp, if experts are split over that part alone.
constexpr llvm::StringLiteral dataForExperts = "dp_ep";
constexpr llvm::StringLiteral sequence = "sp";
constexpr llvm::StringLiteral sequenceForExperts = "sp_ep";
constexpr llvm::StringLiteral tensor = "tp";
} // namespace axis_names

/// Those of the named axes that have several ranks.
inline Axes findAxes(MeshAttr mesh, llvm::ArrayRef<llvm::StringRef> names) {
  Axes axes;
  for (llvm::StringRef name : names)
    if (mesh.getDegree(name) > 1)
      axes.push_back(mesh.getAxis(name));
  return axes;
}

/// Without `node`.
inline Axes getDataAxes(MeshAttr mesh) {
  return findAxes(mesh, {axis_names::data, axis_names::dataForExperts});
}

inline Axes getSequenceAxes(MeshAttr mesh) {
  return findAxes(mesh, {axis_names::sequence, axis_names::sequenceForExperts});
}

/// Expert parallelism takes all that it can from sp, whose ranks lie closer
/// together, and the rest from dp.
struct ExpertDegrees {
  ExpertDegrees(int64_t ep, int64_t sp)
      : sequence(std::gcd(ep, sp)), data(ep / sequence) {}

  int64_t sequence, data;
};

/// Asks for `axes` on `dim` of `value`, for all its users.
inline void shardValue(mlir::Value value, llvm::ArrayRef<Axis> axes,
                       int64_t dim) {
  mlir::OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  auto shard = ShardOp::create(builder, value.getLoc(), value.getType(), value,
                               AxesAttr::get(value.getContext(), axes), dim);
  value.replaceAllUsesExcept(shard, shard);
}

/// The same, for one user.
inline void shardUse(mlir::OpOperand &use, llvm::ArrayRef<Axis> axes,
                     int64_t dim) {
  mlir::OpBuilder builder(use.getOwner());
  use.set(ShardOp::create(builder, use.getOwner()->getLoc(),
                          use.get().getType(), use.get(),
                          AxesAttr::get(builder.getContext(), axes), dim));
}

/// Asks for `axes` on the heads that `op` reads.
inline void shardHeads(SequenceMixingOpInterface op,
                       llvm::ArrayRef<Axis> axes) {
  for (mlir::OpOperand *use : op.getHeadOperands())
    shardUse(*use, axes, headDim);
}

/// Whether tensor parallelism needs a parameter's dimension of this name to
/// divide. The vocabulary is padded instead, and KV heads are repeated.
inline bool mustDivideByTp(llvm::StringRef name) {
  return name == "heads" || name == "mlp";
}

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_POLICY_H
