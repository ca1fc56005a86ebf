// The folder that --out names. Only the root uses it.

#ifndef SPRUN_TRAIN_RUNFOLDER_H
#define SPRUN_TRAIN_RUNFOLDER_H

#include "support/Files.h"

namespace sprun {

constexpr std::string_view metricsFileName = "metrics.jsonl";
constexpr std::string_view evalFileName = "eval.jsonl";
constexpr std::string_view runFileName = "run.json";
constexpr std::string_view checkpointsFolderName = "checkpoints";
constexpr std::string_view eventsFolderName = "tensorboard";

/// Refuses a folder that can be neither written nor created.
void checkFolderIsWritable(const Path &folder);

/// Refuses a folder that cannot take a run of `bytes`, or that holds another.
void checkRunFolder(const Path &folder, int64_t bytes, bool overwrite,
                    bool resume);

/// Removes the logs' lines of later steps.
void rewindLogs(const Path &folder, int64_t step);

/// The last step that a log has a line for, or 0.
int64_t findLastStep(const Path &log);

/// The bytes are in the file when this returns.
void appendBytes(const Path &file, std::string_view bytes);

} // namespace sprun

#endif // SPRUN_TRAIN_RUNFOLDER_H
