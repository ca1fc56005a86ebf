// Starts the ranks that a plan needs, or checks those that were started.

#ifndef SPRUN_CLI_RANKS_H
#define SPRUN_CLI_RANKS_H

#include "cli/Request.h"
#include "world/World.h"

namespace sprun {

/// Whether the plan needs several ranks, and no launcher has started this
/// process. The command should then refuse what bad input it can, which is
/// quicker and spares the user mpirun's own message, and call `launchRanks`.
bool mustLaunchRanks(const Request &request);

/// Whether the command's result is what it prints, and not a file or a status.
bool printsResult(const Request &request);

/// Runs the same command on that many ranks, and exits as they do.
[[noreturn]] void launchRanks(const Request &request, bool readsInput = false);

/// Refuses the wrong number of ranks, and ranks that differ in their plan,
/// their command or their options. `threads` is the one option that may differ.
void checkRanks(const Request &request, World &world,
                std::span<const AnyOption *const> options,
                const AnyOption &threads);

} // namespace sprun

#endif // SPRUN_CLI_RANKS_H
