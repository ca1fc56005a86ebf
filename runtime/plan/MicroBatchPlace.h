// Where a micro-batch stands in its step, which decides whether some
// instructions run.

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

  bool isBesideCollective(const Instruction &launch) const {
    return std::ranges::any_of(
        launch.beside_collective,
        [&](schema::MicroBatches which) { return isAmong(which); });
  }

  bool isFirst = true, isLast = true;
};

/// For each instruction, the micro-batches that run it. A collective names its
/// own. A launch has those of a collective with which it shares a buffer that
/// does not last, since that buffer exists in no others.
std::vector<schema::MicroBatches> listMicroBatches(const Plan &plan,
                                                   const Program &program);

} // namespace sprun

#endif // SPRUN_PLAN_MICROBATCHPLACE_H
