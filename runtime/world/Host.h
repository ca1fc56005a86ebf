// What this host has, and a rank's share of it.

#ifndef SPRUN_WORLD_HOST_H
#define SPRUN_WORLD_HOST_H

#include "world/World.h"

#include <cstdint>

namespace sprun {

struct HostShare {
  /// The job's ranks on this host, and which of them this one is.
  int ranks, localRank;
  /// The cores that this rank may use, divided among all that may use them.
  int threads;
  /// One for each thread, and no other rank's. Empty unless the job's threads
  /// fill the cores exactly.
  std::vector<int> cores;
};

/// All ranks call this together.
HostShare findHostShare(World &world);

/// Holds this thread, and those that it starts, to the rank's own cores. It
/// does nothing if the count of threads has been changed, since other jobs may
/// then be meant to have the rest.
void pinToOwnCores(const HostShare &share);

/// Refuses arenas that would end in the kernel's out-of-memory killer. Swap
/// does not count for memory that is pinned.
void checkHostMemory(int64_t bytesPerRank, int ranks, bool isPinned);

} // namespace sprun

#endif // SPRUN_WORLD_HOST_H
