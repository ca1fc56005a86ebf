// A tensor type's sharding, as a value that can be edited.

#ifndef SPCC_DIALECT_GRAPH_IR_SHARDING_H
#define SPCC_DIALECT_GRAPH_IR_SHARDING_H

#include "spcc/Dialect/Graph/IR/GraphDialect.h"

#include "mlir/IR/ValueRange.h"

namespace spcc::graph {

using Axes = llvm::SmallVector<Axis, 4>;

/// The one order of a set of axes, so that equal sets give equal types.
bool comesBefore(Axis a, Axis b);

/// The fields of a ShardingAttr.
struct Sharding {
  llvm::SmallVector<Axes, 4> dims;
  /// Sorted by `comesBefore`.
  Axes partial;
  /// The rounds in which the sequence's fastest axis deals out the tokens, or 0
  /// if they are not interleaved.
  int64_t rounds = 0;

  static Sharding of(mlir::Type type);
  static Sharding of(mlir::Value value) { return of(value.getType()); }

  /// `type` with this sharding in place of its own.
  mlir::RankedTensorType applyTo(mlir::Type type) const;

  Sharding withoutPartial() const { return {dims, {}, rounds}; }
  bool isSplitBy(Axis axis) const;
  void addPartial(llvm::ArrayRef<Axis> axes);
  void removePartial(llvm::ArrayRef<Axis> axes);
  bool isPartial(llvm::ArrayRef<Axis> axes) const;

  bool operator==(const Sharding &) const = default;
};

/// The partial axes that all of `values` have.
Axes getCommonPartial(mlir::ValueRange values);

bool startsWith(llvm::ArrayRef<Axis> axes, llvm::ArrayRef<Axis> prefix);
bool endsWith(llvm::ArrayRef<Axis> axes, llvm::ArrayRef<Axis> suffix);

inline mlir::RankedTensorType tensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}

/// For the operands and results of primitives. An i32 is an input.
inline bool isPerToken(mlir::Type type) {
  auto tensor = llvm::cast<mlir::RankedTensorType>(type);
  return tensor.getRank() > tokenDims || tensor.getElementType().isInteger();
}

/// The dimensions after the rows and the sequence, or all of a parameter's.
inline llvm::ArrayRef<int64_t> getFeatures(mlir::Type type) {
  return llvm::cast<mlir::RankedTensorType>(type).getShape().drop_front(
      isPerToken(type) ? tokenDims : 0);
}

inline bool isInterleaved(mlir::Value value) {
  auto sharding =
      llvm::dyn_cast_if_present<ShardingAttr>(tensorType(value).getEncoding());
  return sharding && sharding.getRounds() > 0;
}

/// The shape of one rank's block, padding included.
llvm::SmallVector<int64_t> getLocalShape(mlir::Type type, MeshAttr mesh);
/// The tokens in that block, over all its rows.
int64_t countLocalTokens(mlir::Type type, MeshAttr mesh);

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_SHARDING_H
