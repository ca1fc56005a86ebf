#include "train/RunFolder.h"

#include "support/Error.h"
#include "support/Text.h"

#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <unistd.h>

namespace sprun {

void checkRunFolder(const Path &folder, int64_t bytes, bool overwrite) {
  std::error_code ignored;
  Path existing = absolute(folder);
  while (!exists(existing, ignored))
    existing = existing.parent_path();
  if (!is_directory(existing))
    throw badInput("--out {}: {} is not a folder", folder.string(),
                   existing.string());
  if (::access(existing.c_str(), W_OK) != 0)
    throw badInput("--out {}: cannot write to {}: {}", folder.string(),
                   existing.string(), std::strerror(errno));

  const std::string_view results[] = {
      metricsFileName, "model.safetensors", "model.safetensors.index.json",
      "pytorch_model.bin", "adapter_model.safetensors"};
  for (std::string_view name : results)
    if (!overwrite && exists(folder / name))
      throw badInput("--out {}: already holds a run or a model ({}). Name "
                     "another folder, or give --overwrite.",
                     folder.string(), name);

  if (auto free = static_cast<int64_t>(space(existing).available); free < bytes)
    throw badInput("--out {}: the tuned model takes {}, and the disk has {} "
                   "free",
                   folder.string(), formatBytes(bytes), formatBytes(free));
}

void startRunFolder(const Path &folder) {
  create_directories(folder);
  remove(folder / metricsFileName);
  remove(folder / evalFileName);
}

void appendLine(const Path &file, std::string_view line) {
  std::ofstream stream(file, std::ios::app);
  if (!(stream << line << '\n').flush())
    throw failure("{}: cannot write it: {}", file.string(),
                  std::strerror(errno));
}

std::string jsonNumber(double value) {
  if (!std::isfinite(value))
    return "null";
  // Nine digits tell any two f32 apart.
  std::string text = fmt::format("{:.9g}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

} // namespace sprun
