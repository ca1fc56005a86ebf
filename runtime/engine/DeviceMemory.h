// Whether a plan fits a GPU, beside what the driver and NCCL take.

#ifndef SPRUN_ENGINE_DEVICEMEMORY_H
#define SPRUN_ENGINE_DEVICEMEMORY_H

#include "backend/Backend.h"

namespace sprun {

/// Refuses a GPU that has no room for the arena. Once the backend has
/// connected, that goes by what NCCL really took, and not by the reserve.
void checkDeviceMemory(const Plan &plan, const Backend &backend);

/// The --memory for this GPU: all of it, less what is taken beyond the reserve.
int64_t findBudget(const DeviceMemory &memory, const Reserve &reserve);

/// "the driver takes 520.00 MiB (reserved: 1.00 GiB), and NCCL ...".
std::string compareWithReserve(const DeviceMemory &memory,
                               const Reserve &reserve);

} // namespace sprun

#endif // SPRUN_ENGINE_DEVICEMEMORY_H
