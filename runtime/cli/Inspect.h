#ifndef SPRUN_CLI_INSPECT_H
#define SPRUN_CLI_INSPECT_H

#include "options/Options.h"
#include "plan/Plan.h"

namespace sprun {

/// `sprun inspect`: describes the plan, or with --data draws a row's mask.
void runInspect(const Options &options, const Plan &plan);

} // namespace sprun

#endif // SPRUN_CLI_INSPECT_H
