// What a process does to live under a launcher.

#ifndef SPRUN_WORLD_RANKPROCESS_H
#define SPRUN_WORLD_RANKPROCESS_H

#include <span>
#include <string>
#include <vector>

namespace sprun {

/// mpirun reads some of a program's arguments as its own, such as ":". This
/// spells them so that it does not, and tells the processes started from now
/// on.
std::vector<std::string>
protectArguments(std::span<const char *const> arguments);

/// The command line as the user gave it. It stays valid until the process ends.
std::span<const char *const> restoreArguments(int argc,
                                              const char *const *argv);

/// Ends this rank soon after the mpirun or the daemon that started it has gone.
/// Open MPI would leave it training, with the lock on its folder.
void endWithLauncher();

} // namespace sprun

#endif // SPRUN_WORLD_RANKPROCESS_H
