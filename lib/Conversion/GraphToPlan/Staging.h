// A collective exchanges flat buffers with a block for each rank. Tensors whose
// blocks do not already lie that way are copied in and out.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_STAGING_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_STAGING_H

#include "FusedCall.h"

namespace spcc::lowering {

/// A tensor on one side of a collective, and any RoPE that is applied as it is
/// copied to or from the collective's buffer.
struct Part {
  /// Dimension 0 is the block.
  View view;
  graph::Rotation rotation;
  /// If it is a chunk of the tokens, where that starts.
  std::optional<int64_t> firstToken;
  /// A kernel that takes the place of the copy, with its views cut as `view`
  /// is.
  std::optional<FusedCall> fused;

  void transform(llvm::function_ref<View(const View &)> change) {
    view = change(view);
    if (fused)
      fused->transform(change);
  }
};

/// One side of a collective: the buffer that is sent or received, and the
/// copies between it and the tensors.
struct Staging {
  Staging(Lowering &l, llvm::ArrayRef<Part> parts);

  View wire;
  llvm::SmallVector<std::pair<Part, View>, 1> copies;
};

/// Returns what `finishCollective` must still copy from the wire.
Staging startCollective(Lowering &l, plan::CollectiveKind kind,
                        graph::AxesAttr axes, llvm::ArrayRef<Part> sent,
                        llvm::ArrayRef<Part> received);
void finishCollective(Lowering &l, const Staging &received);

/// The rank's block of `all`, if a collective can work on the two in place.
std::optional<View> findOwnBlock(const Lowering &l, const View &all, size_t dim,
                                 graph::AxesAttr axes);

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_STAGING_H
