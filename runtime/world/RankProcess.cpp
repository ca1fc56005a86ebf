#include "world/RankProcess.h"

#include "support/Error.h"

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <thread>
#include <unistd.h>

namespace sprun {
namespace {

constexpr const char *protectedVariable = "SPRUN_PROTECTED_ARGUMENTS";
/// Goes on both sides of a protected argument.
constexpr char protection = '%';

/// Nothing once the process has gone.
std::optional<pid_t> findParent(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  pid_t parent = 0;
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("PPid:") &&
        std::istringstream(line.substr(5)) >> parent)
      return parent;
  return std::nullopt;
}

bool hasRankInEnvironment(pid_t process) {
  std::ifstream variables(fmt::format("/proc/{}/environ", process));
  for (std::string variable; std::getline(variables, variable, '\0');)
    if (variable.starts_with("PMIX_RANK="))
      return true;
  return false;
}

} // namespace

std::vector<std::string>
protectArguments(std::span<const char *const> arguments) {
  ::setenv(protectedVariable, "1", /*replace=*/1);
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (std::string &word : words)
    if (word.empty() || word.find_first_of(":%\"' ") != std::string::npos)
      word = fmt::format("{0}{1}{0}", protection, word);
  return words;
}

std::span<const char *const> restoreArguments(int argc,
                                              const char *const *argv) {
  if (!std::getenv(protectedVariable))
    return {argv, argv + argc};
  static std::vector<std::string> words(argv, argv + argc);
  static std::vector<const char *> restored;
  for (std::string &word : words) {
    if (word.starts_with(protection))
      word = word.substr(1, word.size() - 2);
    restored.push_back(word.c_str());
  }
  return restored;
}

/// This polls, since Linux's signal for a parent's death also comes when only
/// the thread that forked ends, and never comes through a wrapper script.
void endWithLauncher() {
  if (!std::getenv("PMIX_RANK"))
    return;
  // The launcher's child is the oldest ancestor that belongs to the rank.
  pid_t child = ::getpid();
  std::optional<pid_t> launcher = findParent(child);
  while (launcher && hasRankInEnvironment(*launcher))
    launcher = findParent(child = *launcher);
  std::thread([child, launcher] {
    auto isOrphan = [&] {
      std::optional<pid_t> parent = findParent(child);
      // The read also fails for a process that has run out of descriptors.
      return parent ? parent != launcher : ::kill(child, 0) != 0;
    };
    while (!isOrphan())
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::_Exit(static_cast<int>(ExitStatus::Failure));
  }).detach();
}

} // namespace sprun
