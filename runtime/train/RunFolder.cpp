#include "train/RunFolder.h"

#include "checkpoint/Manifest.h"
#include "model/WeightFiles.h"
#include "support/Text.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <unistd.h>

namespace sprun {

static Path findExistingParent(const Path &folder) {
  std::error_code ignored;
  Path existing = absolute(folder);
  while (!exists(existing, ignored))
    existing = existing.parent_path();
  return existing;
}

void checkFolderIsWritable(const Path &folder) {
  Path existing = findExistingParent(folder);
  if (!is_directory(existing))
    throw badInput("--out {}: {} is not a folder", folder.string(),
                   existing.string());
  if (::access(existing.c_str(), W_OK) != 0)
    throw badInput("--out {}: cannot write to {}: {}", folder.string(),
                   existing.string(), std::strerror(errno));
}

void checkRunFolder(const Path &folder, int64_t bytes, bool overwrite,
                    bool resume) {
  checkFolderIsWritable(folder);
  bool hasCheckpoints =
      !listCheckpoints(folder / checkpointsFolderName).empty();
  if (hasCheckpoints && !resume && !overwrite)
    throw badInput("--out {}: already holds a run's checkpoints. Give "
                   "--resume, name another folder, or give --overwrite.",
                   folder.string());
  bool isOwn = resume && (hasCheckpoints || exists(folder / runFileName));
  std::vector<Path> results = listWeightFiles(folder);
  if (exists(folder / metricsFileName))
    results.insert(results.begin(), folder / metricsFileName);
  if (!overwrite && !isOwn && !results.empty())
    throw badInput("--out {}: already holds a run or a model ({}). Name "
                   "another folder, or give --overwrite.",
                   folder.string(),
                   printable(results.front().filename().string()));

  if (auto free =
          static_cast<int64_t>(space(findExistingParent(folder)).available);
      free < bytes)
    throw badInput("--out {}: the tuned model and any checkpoints take {}, and "
                   "the disk has {} free",
                   folder.string(), formatBytes(bytes), formatBytes(free));
}

/// Nothing for a line that a kill has cut short.
static std::optional<int64_t> stepOf(std::string_view line) {
  Json object = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (object.contains("step") && object["step"].is_number_integer())
    return object["step"];
  return std::nullopt;
}

void rewindLogs(const Path &folder, int64_t step) {
  for (const Path &log : {folder / metricsFileName, folder / evalFileName}) {
    if (step == 0)
      remove(log);
    if (!exists(log))
      continue;
    std::string text = readFile(log), kept;
    for (std::string_view line : split(text, '\n'))
      if (stepOf(line).value_or(INT64_MAX) <= step)
        kept.append(line).push_back('\n');
    writeFile(log, kept);
  }
}

int64_t findLastStep(const Path &log) {
  std::string text = exists(log) ? readFile(log) : "";
  int64_t last = 0;
  for (std::string_view line : split(text, '\n'))
    last = stepOf(line).value_or(last);
  return last;
}

void appendBytes(const Path &file, std::string_view bytes) {
  std::ofstream stream(file, std::ios::app);
  if (!(stream << bytes).flush())
    throw failure("{}: cannot write it: {}", file.string(),
                  std::strerror(errno));
}

} // namespace sprun
