#include "backend/cuda/NcclSettings.h"

#include "plan/Reserve.h"
#include "support/Error.h"

#include <cstdlib>
#include <fstream>

namespace sprun::cuda {

/// Looks where NCCL does, and in its order. Like NCCL, it ignores a value that
/// is no number.
static std::optional<int64_t> findNcclSetting(const std::string &name) {
  auto parse = [](const char *text) -> std::optional<int64_t> {
    char *end = nullptr;
    int64_t value = std::strtoll(text, &end, /*base=*/0);
    return end == text ? std::nullopt : std::optional(value);
  };
  if (const char *text = std::getenv(name.c_str()))
    return parse(text);
  const char *named = std::getenv("NCCL_CONF_FILE"),
             *home = std::getenv("HOME");
  std::string own =
      named ? named : fmt::format("{}/.nccl.conf", home ? home : "");
  for (const char *path : {own.c_str(), "/etc/nccl.conf"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);)
      if (line.starts_with(name + "="))
        return parse(line.c_str() + name.size() + 1);
  }
  return std::nullopt;
}

int configureNccl() {
  if (findNcclSetting("NCCL_RUNTIME_CONNECT").value_or(0) != 0)
    throw badInput(
        "with NCCL_RUNTIME_CONNECT on, NCCL would take memory in the "
        "middle of a step, and wait for other ranks past --timeout. "
        "Set it to 0.");
  if (findNcclSetting("NCCL_COMM_BLOCKING") == 0)
    throw badInput("sprun needs NCCL's calls to block, and keeps --timeout "
                   "itself. Set NCCL_COMM_BLOCKING to 1.");
  ::setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);

  constexpr int64_t mostThatNcclHas = 64;
  int64_t channels = collectiveChannels;
  for (const char *name :
       {"NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_MIN_NCHANNELS",
        "NCCL_MAX_NCHANNELS", "NCCL_MIN_P2P_NCHANNELS",
        "NCCL_MAX_P2P_NCHANNELS", "NCCL_NVLS_NCHANNELS"})
    channels = std::max(channels, findNcclSetting(name).value_or(0));
  return static_cast<int>(std::min(channels, mostThatNcclHas));
}

} // namespace sprun::cuda
