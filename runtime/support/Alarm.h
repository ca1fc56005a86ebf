// A deadline for a library's call that has none.

#ifndef SPRUN_SUPPORT_ALARM_H
#define SPRUN_SUPPORT_ALARM_H

#include "support/Error.h"

#include <condition_variable>
#include <cstdlib>
#include <thread>

namespace sprun {

/// Ends the process if it is not destroyed in time. An error with no text is
/// not printed, and 0 seconds is no limit.
class Alarm {
public:
  Alarm(double seconds, const Error &error)
      : thread([seconds, error](const std::stop_token &cancelled) {
          if (seconds > 0)
            ring(seconds, error, cancelled);
        }) {}

private:
  static void ring(double seconds, const Error &error,
                   const std::stop_token &cancelled) {
    // The clock counts nanoseconds in 64 bits.
    std::chrono::duration<double> delay(std::min(seconds, 1e9));
    std::mutex mutex;
    std::unique_lock lock(mutex);
    if (std::condition_variable_any().wait_for(
            lock, cancelled, delay, [&] { return cancelled.stop_requested(); }))
      return;
    if (*error.what())
      printError("sprun", error);
    std::_Exit(static_cast<int>(error.status()));
  }

  std::jthread thread;
};

} // namespace sprun

#endif // SPRUN_SUPPORT_ALARM_H
