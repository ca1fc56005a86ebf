// Under Ulysses, attention can take a rank's heads a group at a time, so that
// one group travels while another is computed:
//
//   communication   in 0   in 1          out 0         out 1
//   compute                attention 0   attention 1
//
// Its lowering then emits those all-to-alls too.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_HEADGROUPS_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_HEADGROUPS_H

#include "Lowering.h"

namespace spcc::lowering {

struct HeadGroups {
  /// For either pass of FlashMask. Any other op has one group.
  HeadGroups(mlir::Operation *op, const Lowering &l);

  int64_t count = 1;
  /// Whether each has KV heads of its own, or else they all read all of them.
  bool cutsKeys = false;
  /// Null unless they go by these groups.
  graph::AllToAllOp incoming, outgoing;
};

bool isDoneByAttention(graph::AllToAllOp op, const Lowering &l);

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_HEADGROUPS_H
