#ifndef SPRUN_SUPPORT_STOPWATCH_H
#define SPRUN_SUPPORT_STOPWATCH_H

#include <chrono>

namespace sprun {

class Stopwatch {
public:
  double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

} // namespace sprun

#endif // SPRUN_SUPPORT_STOPWATCH_H
