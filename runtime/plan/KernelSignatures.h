// What each kernel takes. Every backend implements these, and trusts a launch
// that has passed the check.

#ifndef SPRUN_PLAN_KERNELSIGNATURES_H
#define SPRUN_PLAN_KERNELSIGNATURES_H

#include "plan/Plan.h"

namespace sprun {

/// Throws unless the launch fits its kernel's signature.
void checkLaunch(const Launch &launch, Target target);

bool isKernel(std::string_view name);

/// Whether a launch that has passed that check reads this result of its own
/// too.
bool addsTo(const Launch &launch, std::string_view result);

} // namespace sprun

#endif // SPRUN_PLAN_KERNELSIGNATURES_H
