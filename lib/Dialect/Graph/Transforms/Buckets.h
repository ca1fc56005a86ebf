// Flattens each layer's parameters into buckets, for ZeRO and for quantisation.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_BUCKETS_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_BUCKETS_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

struct Bucket {
  /// A parameter that stands for the members, of the type `stored`.
  ParameterOp declare(mlir::OpBuilder &builder, mlir::Type stored) const;
  /// The type with its columns split over `axes`.
  mlir::RankedTensorType cut(mlir::RankedTensorType whole) const;

  std::string name;
  llvm::SmallVector<mlir::Attribute> members;
  /// The member that the program reads first.
  ParameterOp first;
  /// A row for each block that `ep` and `tp` split the members into.
  mlir::RankedTensorType type;
  Axes axes;
};

/// The axes that ZeRO shards state over: those of dp and sp with several ranks.
Axes getZeroAxes(MeshAttr mesh);

/// Those of `axes` that do not split the parameter already, as they may
/// experts.
Axes getSpareAxes(ParameterOp op, Axes axes);

/// Replaces the parameters that `takes` picks by members of buckets, which can
/// be cut evenly over their spare `axes`. `build` gives a bucket's whole value.
void formBuckets(
    ProgramOp program, llvm::StringRef prefix, const Axes &axes,
    llvm::function_ref<bool(ParameterOp)> takes,
    llvm::function_ref<mlir::Value(mlir::OpBuilder &, Bucket)> build);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_BUCKETS_H
