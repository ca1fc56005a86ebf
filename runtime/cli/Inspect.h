#ifndef SPRUN_CLI_INSPECT_H
#define SPRUN_CLI_INSPECT_H

#include "plan/Plan.h"

namespace sprun {

/// What `sprun inspect` prints.
std::string describePlan(const Plan &plan);

} // namespace sprun

#endif // SPRUN_CLI_INSPECT_H
