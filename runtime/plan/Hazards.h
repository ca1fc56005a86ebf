#ifndef SPRUN_PLAN_HAZARDS_H
#define SPRUN_PLAN_HAZARDS_H

#include "plan/Plan.h"

namespace sprun {

/// Throws if, in any order that the plan's events allow, a buffer is read
/// before it is written, two live buffers overlap, two streams race, or ranks
/// differ in their collectives. Its views and its inputs have passed their
/// checks.
void checkHazards(const Plan &plan);

} // namespace sprun

#endif // SPRUN_PLAN_HAZARDS_H
