#include "engine/DeviceMemory.h"

#include "support/Text.h"

namespace sprun {

void checkDeviceMemory(const Plan &plan, const Backend &backend) {
  std::optional<DeviceMemory> memory = backend.measureMemory();
  if (!memory)
    return;
  Reserve reserve(plan);
  // Without room for its own buffers, NCCL would fail with no word of the plan.
  int64_t toConnect = memory->nccl == 0 ? reserve.nccl() : 0;
  if (std::max(plan.arena_bytes + Reserve::late, toConnect) <= memory->free)
    return;
  std::string cause;
  if (memory->nccl > reserve.nccl())
    cause = " Settings such as NCCL_MAX_CTAS, NCCL_MIN_NCHANNELS and "
            "NCCL_BUFFSIZE make NCCL take more.";
  else if (memory->driver() > reserve.driver())
    cause = " Another process may be using the GPU.";
  throw badInput("the plan needs {} and a reserve of {} on each GPU, and {} "
                 "has {} free of "
                 "{}: {}.{} Compile with --memory {}MiB, or for more devices.",
                 formatBytes(plan.arena_bytes), formatBytes(reserve.total()),
                 backend.describe(), formatBytes(memory->free),
                 formatBytes(memory->total),
                 compareWithReserve(*memory, reserve), cause,
                 findBudget(*memory, reserve) >> 20);
}

int64_t findBudget(const DeviceMemory &memory, const Reserve &reserve) {
  int64_t taken = memory.driver() + Reserve::late +
                  (memory.nccl == 0 ? reserve.nccl() : memory.nccl);
  return std::clamp<int64_t>(memory.total + reserve.total() - taken, 0,
                             memory.total);
}

std::string compareWithReserve(const DeviceMemory &memory,
                               const Reserve &reserve) {
  std::string text =
      fmt::format("the driver takes {} (reserved: {})",
                  formatBytes(memory.driver()), formatBytes(reserve.driver()));
  if (memory.nccl != 0)
    text += fmt::format(", and NCCL {} (reserved: {})",
                        formatBytes(memory.nccl), formatBytes(reserve.nccl()));
  return text;
}

} // namespace sprun
