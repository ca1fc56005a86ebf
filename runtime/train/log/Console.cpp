#include "train/log/Console.h"

#include "world/Launcher.h"

namespace sprun {

// Errors are ignored: a closed pipe is no reason to lose the run.

void Console::showProgress(std::string_view line) const {
  size_t columns = isRoot ? findTerminalWidth() : 0;
  if (columns == 0)
    return say(line);
  // A line that wrapped could not be replaced.
  std::printf("\r%s\033[K", std::string(line.substr(0, columns - 1)).c_str());
  std::fflush(stdout);
  hasOpenLine = true;
}

void Console::print(std::FILE *stream, const char *prefix,
                    std::string_view line) const {
  if (!isRoot)
    return;
  endProgress();
  std::fprintf(stream, "%s%s\n", prefix, std::string(line).c_str());
  std::fflush(stream);
}

void Console::endProgress() {
  if (!hasOpenLine.exchange(false))
    return;
  std::putchar('\n');
  std::fflush(stdout);
}

} // namespace sprun
