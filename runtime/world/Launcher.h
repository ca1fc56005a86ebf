#ifndef SPRUN_WORLD_LAUNCHER_H
#define SPRUN_WORLD_LAUNCHER_H

#include <span>

namespace sprun {

struct JobStreams {
  bool readsInput = false;
  /// The job fails if its standard output cannot be written.
  bool printsResult = false;
};

/// Throws if anything that was printed to standard output has been lost.
void checkResultIsPrinted();

/// Has mpirun start `ranks` copies of this process on this host, each with
/// `arguments`, and exits as they do. No process outlives the job.
[[noreturn]] void launchRanks(int ranks, std::span<const char *const> arguments,
                              JobStreams streams);

/// The columns of the terminal that the job's standard output goes to, or 0 if
/// it goes elsewhere.
size_t findTerminalWidth();

} // namespace sprun

#endif // SPRUN_WORLD_LAUNCHER_H
