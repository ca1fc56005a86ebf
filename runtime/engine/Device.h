#ifndef SPRUN_ENGINE_DEVICE_H
#define SPRUN_ENGINE_DEVICE_H

#include "exec/Executor.h"

namespace sprun {

/// Takes a device for each rank, and prepares the plan on it. `threads`
/// replaces the rank's share of the host's cores. `usesWholeArena` refuses a
/// host with too little memory for that. All ranks call this together.
std::unique_ptr<Executor> openDevice(const Plan &plan, World &world,
                                     std::optional<int64_t> threads,
                                     bool usesWholeArena, bool usesCopyEngines);

} // namespace sprun

#endif // SPRUN_ENGINE_DEVICE_H
