// What `sprun selftest` measures on GPUs, where the compiler has estimates.

#ifndef SPRUN_CLI_GPUREPORT_H
#define SPRUN_CLI_GPUREPORT_H

#include "backend/Backend.h"

namespace sprun {

/// Prints `memory`, which was measured after a step of the plan, beside the
/// reserve. Then it times the links, and prints a device file as its last line.
/// All ranks call this together.
void reportOnGpus(const Plan &plan, World &world, const DeviceMemory &memory,
                  bool usesCopyEngines);

} // namespace sprun

#endif // SPRUN_CLI_GPUREPORT_H
