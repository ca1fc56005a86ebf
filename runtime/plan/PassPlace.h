// Where a pass stands in its step, which decides whether some collectives run.

#ifndef SPRUN_PLAN_PASSPLACE_H
#define SPRUN_PLAN_PASSPLACE_H

#include "plan/Plan.h"

namespace sprun {

/// By default, that of a step's only pass.
struct PassPlace {
  static PassPlace of(size_t index, size_t count) {
    return {index == 0, index + 1 == count};
  }

  bool runs(const Instruction &instruction) const {
    const Collective *collective = instruction.action.AsCollective();
    return !collective || collective->passes == schema::Passes::Every ||
           (collective->passes == schema::Passes::First ? isFirst : isLast);
  }

  bool isFirst = true, isLast = true;
};

} // namespace sprun

#endif // SPRUN_PLAN_PASSPLACE_H
