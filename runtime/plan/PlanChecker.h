#ifndef SPRUN_PLAN_PLANCHECKER_H
#define SPRUN_PLAN_PLANCHECKER_H

#include "plan/Plan.h"

namespace sprun {

/// Checks what the rest of the runtime takes on trust: every view lies in the
/// arena on every rank, launches fit their kernels, collectives their groups,
/// and the programs, inputs and outputs of training are there. `name` is for
/// messages.
void checkPlan(const Plan &plan, std::string_view name);

} // namespace sprun

#endif // SPRUN_PLAN_PLANCHECKER_H
