// Checks of a plan's own kernels. What their code does cannot be checked.

#ifndef SPRUN_PLAN_GENERATEDKERNELS_H
#define SPRUN_PLAN_GENERATEDKERNELS_H

#include "plan/Plan.h"

namespace sprun {

/// Throws unless there is code for every kernel, on every instruction set.
void checkGeneratedCode(const Plan &plan);

/// Throws if a launch that has passed its other checks is of a generated
/// kernel, and its views are not those that the code was made for.
void checkGeneratedLaunch(const Launch &launch, const Plan &plan);

} // namespace sprun

#endif // SPRUN_PLAN_GENERATEDKERNELS_H
