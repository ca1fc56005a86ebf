// sprun's commands. Each is in the file of its name, and runs on every rank.

#ifndef SPRUN_CLI_COMMANDS_H
#define SPRUN_CLI_COMMANDS_H

#include "cli/Request.h"
#include "world/World.h"

namespace sprun {

/// Turns signals and --time-limit into requests to stop. It comes before the
/// ranks join, since a signal may arrive while they do.
void prepareToTrain(const Request &request);
ExitStatus runTrain(const Request &request, World &world);

void runEval(const Request &request, World &world);

/// Answers the calls of one client, such as the Python package.
void runServe(const Request &request, World &world);

/// Checks that a mesh gives the gradients of one rank on this cluster.
void runSelfTest(const Request &request, World &world);

/// Times a plan's kernels, and prints a description of the device that
/// `spcc --device` takes.
void runMeasure(const Request &request, World &world);

// These two need one process and no device.

/// Writes the model that a run would have left, had it ended at a checkpoint.
void runExport(const Request &request);

/// Describes the plan, and with --data draws a row's mask.
void runInspect(const Request &request);

} // namespace sprun

#endif // SPRUN_CLI_COMMANDS_H
