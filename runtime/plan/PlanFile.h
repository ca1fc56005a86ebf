#ifndef SPRUN_PLAN_PLANFILE_H
#define SPRUN_PLAN_PLANFILE_H

#include "plan/Plan.h"

namespace sprun {

std::string encodePlan(const Plan &plan);

/// Checks the bytes, then the structure, then the meaning. `name` is for
/// messages.
Plan decodePlan(std::string_view bytes, std::string_view name);

} // namespace sprun

#endif // SPRUN_PLAN_PLANFILE_H
