// New views of a buffer, for the passes that cut and merge launches.

#ifndef SPCC_LIB_DIALECT_PLAN_TRANSFORMS_VIEWS_H
#define SPCC_LIB_DIALECT_PLAN_TRANSFORMS_VIEWS_H

#include "spcc/Dialect/Plan/IR/Launches.h"

#include "llvm/ADT/SetVector.h"

namespace spcc::plan {

/// A dense view of the bytes from `first` to `end`, with `rank` dimensions of
/// which all but the last are 1.
inline ViewOp createRun(mlir::OpBuilder &builder, mlir::Value buffer,
                        int64_t first, int64_t end, mlir::Type element,
                        size_t rank = 1) {
  llvm::SmallVector<int64_t> shape(rank, 1);
  shape.back() = (end - first) / getElementBytes(element);
  return ViewOp::create(builder, buffer.getLoc(), buffer, first,
                        mlir::MemRefType::get(shape, element),
                        /*shift_axes=*/nullptr, /*shift_bytes=*/0, /*step=*/0);
}

/// For a call whose operands are ViewOps.
template <typename Call>
LaunchOp createLaunch(mlir::OpBuilder &builder, mlir::Location loc,
                      const Call &call) {
  return createLaunch(builder, loc, call, [](const auto &, ViewOp view) {
    return view ? mlir::Value(view) : mlir::Value();
  });
}

inline void setScalar(LaunchOp op, llvm::StringRef name, double value) {
  mlir::NamedAttrList scalars(op.getScalarsAttr());
  scalars.set(name, mlir::Builder(op).getF64FloatAttr(value));
  op.setScalarsAttr(scalars.getDictionary(op.getContext()));
}

/// Also erases the views that nothing else uses.
inline void eraseWithViews(mlir::Operation *op) {
  llvm::SmallSetVector<mlir::Value, 8> views(llvm::from_range,
                                             op->getOperands());
  op->erase();
  for (mlir::Value view : views)
    if (view.use_empty())
      view.getDefiningOp()->erase();
}

} // namespace spcc::plan

#endif // SPCC_LIB_DIALECT_PLAN_TRANSFORMS_VIEWS_H
