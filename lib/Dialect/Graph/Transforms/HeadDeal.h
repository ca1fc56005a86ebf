// Spreads the heads of an op evenly over the ranks that split them.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_HEADDEAL_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_HEADDEAL_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

using HeadTable = llvm::SmallVector<int32_t>;

/// Each rank gets a run of the op's heads, and the shared heads that those
/// read, such as attention's KV heads. The tables cover the slots of all ranks,
/// with -1 for padding.
struct HeadDeal {
  /// Emits an error unless tp divides the op's heads.
  static std::optional<HeadDeal> of(SequenceMixingOpInterface op,
                                    int64_t sharedHeads);

  /// `input` itself where the table changes nothing.
  mlir::Value gather(mlir::OpBuilder &builder, mlir::Location loc,
                     mlir::Value input, llvm::ArrayRef<int32_t> table) const;

  int64_t ranks, tp;
  /// The original head in each slot.
  HeadTable heads, sharedHeads;
  /// The shared slot that each slot reads.
  HeadTable sharedSlots;
  /// The slot of each original head.
  HeadTable outputs;
};

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_HEADDEAL_H
