#include "backend/cuda/NcclSettings.h"

#include "backend/cuda/Nccl.h"
#include "plan/Reserve.h"
#include "support/Error.h"

#include <cstdlib>
#include <fstream>

namespace sprun::cuda {

std::optional<std::string> findNcclText(const std::string &name) {
  if (const char *text = std::getenv(name.c_str()))
    return text;
  const char *named = std::getenv("NCCL_CONF_FILE"),
             *home = std::getenv("HOME");
  std::string own =
      named ? named : fmt::format("{}/.nccl.conf", home ? home : "");
  for (const char *path : {own.c_str(), "/etc/nccl.conf"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);)
      if (line.starts_with(name + "="))
        return line.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::optional<int64_t> findNcclSetting(const std::string &name) {
  std::string text = findNcclText(name).value_or("");
  char *end = nullptr;
  int64_t value = std::strtoll(text.c_str(), &end, /*base=*/0);
  return end == text.c_str() ? std::nullopt : std::optional(value);
}

static bool askForLaunchOrder() {
  constexpr const char *name = "NCCL_LAUNCH_ORDER_IMPLICIT";
  if (!findNcclText(name))
    ::setenv(name, "1", /*replace=*/0);
  return findNcclSetting(name).value_or(0) != 0 &&
         findNcclVersion() >= NCCL_VERSION(2, 26, 0);
}

NcclSettings configureNccl() {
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
  return {static_cast<int>(std::min(channels, mostThatNcclHas)),
          askForLaunchOrder()};
}

} // namespace sprun::cuda
