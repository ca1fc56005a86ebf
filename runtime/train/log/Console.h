#ifndef SPRUN_TRAIN_LOG_CONSOLE_H
#define SPRUN_TRAIN_LOG_CONSOLE_H

#include "support/Notify.h"
#include "world/World.h"

#include <atomic>
#include <cstdio>

namespace sprun {

/// Prints lines from the root alone.
class Console {
public:
  explicit Console(const World &world) : isRoot(world.isRoot()) {}

  /// On standard output.
  void say(std::string_view line) const { print(stdout, "", line); }
  /// The same, but on a terminal the next progress line replaces it.
  void showProgress(std::string_view line) const;
  /// These two go to standard error.
  void notice(std::string_view line) const {
    print(stderr, "sprun: note: ", line);
  }
  void warn(std::string_view line) const {
    print(stderr, "sprun: warning: ", line);
  }

  /// Ends a progress line, so that a message can follow it.
  static void endProgress();

  Notify notifier() const {
    return [*this](std::string_view line) { notice(line); };
  }

private:
  void print(std::FILE *stream, const char *prefix,
             std::string_view line) const;

  /// A process has one standard output, however many consoles it has.
  static inline std::atomic<bool> hasOpenLine = false;
  bool isRoot;
};

} // namespace sprun

#endif // SPRUN_TRAIN_LOG_CONSOLE_H
