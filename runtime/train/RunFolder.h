// The folder that --out names. Only the root uses it.

#ifndef SPRUN_TRAIN_RUNFOLDER_H
#define SPRUN_TRAIN_RUNFOLDER_H

#include "support/Files.h"

namespace sprun {

constexpr std::string_view metricsFileName = "metrics.jsonl";
constexpr std::string_view evalFileName = "eval.jsonl";

/// Refuses a folder that cannot take a run of `bytes`, or that holds another.
void checkRunFolder(const Path &folder, int64_t bytes, bool overwrite);

/// Creates the folder, with no logs in it.
void startRunFolder(const Path &folder);

/// The line is in the file when this returns.
void appendLine(const Path &file, std::string_view line);

/// JSON has no NaN or infinity, so those become null.
std::string jsonNumber(double value);

} // namespace sprun

#endif // SPRUN_TRAIN_RUNFOLDER_H
