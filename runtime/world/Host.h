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
};

/// All ranks call this together.
HostShare findHostShare(World &world);

/// Refuses arenas that would end in the kernel's out-of-memory killer.
void checkHostMemory(int64_t bytesPerRank, int ranks);

} // namespace sprun

#endif // SPRUN_WORLD_HOST_H
