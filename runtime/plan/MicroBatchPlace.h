// Where a micro-batch stands in its step, which decides whether some
// collectives run.

#ifndef SPRUN_PLAN_MICROBATCHPLACE_H
#define SPRUN_PLAN_MICROBATCHPLACE_H

#include "plan/Plan.h"

namespace sprun {

/// By default, that of a step's only micro-batch.
struct MicroBatchPlace {
  static MicroBatchPlace of(size_t index, size_t count) {
    return {index == 0, index + 1 == count};
  }

  bool isAmong(schema::MicroBatches which) const {
    return which == schema::MicroBatches::Every ||
           (which == schema::MicroBatches::First ? isFirst : isLast);
  }

  bool runs(const Instruction &instruction) const {
    const Collective *collective = instruction.action.AsCollective();
    return !collective || isAmong(collective->micro_batches);
  }

  bool isBesideCollective(const Instruction &launch) const {
    return std::ranges::any_of(
        launch.beside_collective,
        [&](schema::MicroBatches which) { return isAmong(which); });
  }

  bool isFirst = true, isLast = true;
};

} // namespace sprun

#endif // SPRUN_PLAN_MICROBATCHPLACE_H
