// Keeps a rank in touch with the others while its own thread is busy.

#ifndef SPRUN_WORLD_HEARTBEAT_H
#define SPRUN_WORLD_HEARTBEAT_H

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace sprun {

/// Calls `beat` many times a second between `begin` and `end`, which may nest.
/// It uses a thread of its own, so a call that blocks does not silence it.
class Heartbeat {
public:
  explicit Heartbeat(std::function<void()> beat)
      : beat(std::move(beat)),
        thread([this](const std::stop_token &ended) { run(ended); }) {}

  void begin() {
    std::unique_lock paused = pause();
    ++depth;
  }
  void end() {
    std::unique_lock paused = pause();
    --depth;
  }

  /// No beat comes while the result lives. Work between two pauses may be too
  /// short for the thread to notice, so this beats for it.
  [[nodiscard]] std::unique_lock<std::mutex> pause() {
    std::unique_lock lock(mutex);
    if (depth > 0)
      beat();
    return lock;
  }

private:
  void run(const std::stop_token &ended) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    while (!never.wait_for(lock, ended, std::chrono::milliseconds(50),
                           [&] { return ended.stop_requested(); }))
      if (depth > 0)
        beat();
  }

  std::function<void()> beat;
  std::mutex mutex;
  int depth = 0;
  std::jthread thread;
};

} // namespace sprun

#endif // SPRUN_WORLD_HEARTBEAT_H
