// A strided tensor in a buffer, as a value that can be sliced and reshaped.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_VIEW_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_VIEW_H

#include "spcc/Dialect/Graph/IR/Sharding.h"

namespace spcc::lowering {

using Shape = llvm::SmallVector<int64_t, 6>;

struct View {
  mlir::Value buffer;
  mlir::Type element;
  Shape shape;
  Shape strides;
  /// In elements, as are `shift` and `step`.
  int64_t offset = 0;
  /// A rank adds `shift` times its index along these axes to the offset.
  graph::Axes shiftAxes;
  int64_t shift = 0;
  /// In plan.tiles, each tile adds this to the offset.
  int64_t step = 0;

  /// False for an optional argument that is left out.
  explicit operator bool() const { return buffer != nullptr; }

  static View dense(mlir::Value buffer, mlir::Type element,
                    llvm::ArrayRef<int64_t> shape);

  int64_t size() const;
  bool isDense() const;
  bool isOnHost() const;
  mlir::MemRefType getLayout() const;

  View slice(size_t dim, int64_t start, int64_t length) const;
  /// Splits `dim` into dimensions of these extents.
  View unflatten(size_t dim, llvm::ArrayRef<int64_t> extents) const;
  /// Merges the dimensions from `first` up to `end`, which have no gaps between
  /// them. Merging none inserts a dimension of extent 1.
  View flatten(size_t first, size_t end) const;
  View moveToFront(size_t dim) const;
  /// One of `count` equal slices.
  View part(size_t dim, int64_t index, int64_t count) const {
    return slice(dim, index * shape[dim] / count, shape[dim] / count);
  }
  /// Cuts `dim` into blocks, with the index of the block as dimension 0.
  View cut(size_t dim, int64_t blocks) const {
    return unflatten(dim, {blocks, shape[dim] / blocks}).moveToFront(dim);
  }
  /// Makes dimension 0 the one that ranks along `axes` each take one entry of.
  View selectByRank(llvm::ArrayRef<graph::Axis> axes) const;

  /// These three merge all dimensions, or those before and after `split`, or
  /// the tokens and the features.
  View flat() const { return flatten(0, shape.size()); }
  View matrix(size_t split) const {
    return flatten(split, shape.size()).flatten(0, split);
  }
  View tokens() const { return matrix(graph::tokenDims); }
  View transposed() const { return moveToFront(1); }

  /// Whether `next` continues this matrix along `dim`.
  bool isFollowedBy(const View &next, size_t dim) const;
};

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_VIEW_H
