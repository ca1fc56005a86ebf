#ifndef SPRUN_WORLD_LAUNCHER_H
#define SPRUN_WORLD_LAUNCHER_H

#include <span>

namespace sprun {

/// Replaces this process with an mpirun that starts `ranks` copies of it on
/// this host, each with `arguments`. Signals and the exit status are then
/// mpirun's to pass on, and no process is left to outlive the job.
[[noreturn]] void launchRanks(int ranks, std::span<const char *const> arguments,
                              bool readsInput);

} // namespace sprun

#endif // SPRUN_WORLD_LAUNCHER_H
