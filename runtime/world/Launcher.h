#ifndef SPRUN_WORLD_LAUNCHER_H
#define SPRUN_WORLD_LAUNCHER_H

#include <span>

namespace sprun {

/// Has mpirun start `ranks` copies of this process on this host, each with
/// `arguments`, and exits as they do. No process outlives the job.
[[noreturn]] void launchRanks(int ranks, std::span<const char *const> arguments,
                              bool readsInput);

} // namespace sprun

#endif // SPRUN_WORLD_LAUNCHER_H
