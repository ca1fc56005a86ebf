// A graph.fused with views for its values, on its way to a launch.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_FUSEDCALL_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_FUSEDCALL_H

#include "Lowering.h"

namespace spcc::lowering {

/// All views have the shape of the domain, [rows, seq, heads, width], with a
/// stride of 0 where they broadcast. So they can all be cut alike.
struct FusedCall {
  /// Allocates the results. There is no memory behind the view of a sum over
  /// tokens, or of the value that an all-to-all carries.
  FusedCall(graph::FusedOp op, Lowering &l);

  void transform(llvm::function_ref<View(const View &)> change) {
    for (View &view : views)
      view = change(view);
  }
  /// The view that an all-to-all's buffer takes the place of.
  View &getCarried() {
    return op.getPacks() ? views.back() : views[*op.getUnpacks()];
  }
  llvm::MutableArrayRef<View> getWrites() {
    return llvm::MutableArrayRef(views).drop_front(op.getInputs().size());
  }
  void launch(Lowering &l, llvm::ArrayRef<int64_t> domain) {
    l.launchGenerated(op.getRegion(), domain, views);
  }

  graph::FusedOp op;
  /// Those of the operands, and then those of the results.
  llvm::SmallVector<View, 0> views;
};

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_FUSEDCALL_H
