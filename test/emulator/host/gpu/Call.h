// How a call into any of the stand-ins begins, and how it fails.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_CALL_H
#define SPCC_TEST_EMULATOR_HOST_GPU_CALL_H

#include "ptx/Interpreter.h"

#include <algorithm>
#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <functional>
#include <mutex>
#include <utility>

namespace emulator {

/// An error that the real library returns too, and that does no lasting harm.
template <typename Status>
struct Refusal {
  Status status;
  /// Empty for what a correct program may meet, such as a full device.
  std::string why;
};

template <typename Status, typename... Args>
void require(bool condition, Status status, fmt::format_string<Args...> why,
             Args &&...args) {
  if (!condition)
    throw Refusal<Status>{status,
                          fmt::format(why, std::forward<Args>(args)...)};
}

template <typename... Args>
Fault fault(fmt::format_string<Args...> what, Args &&...args) {
  return Fault(fmt::format(what, std::forward<Args>(args)...));
}

/// State that outlives static destructors, which make calls too.
template <typename State>
State &immortal() {
  static State &state = *new State;
  return state;
}

/// Guards all the state of the stand-ins.
std::mutex &stateLock();

/// Lets other threads in while this one waits.
struct Unlocked {
  Unlocked() { stateLock().unlock(); }
  ~Unlocked() { stateLock().lock(); }
};

/// The first Fault is printed, and fails every later call.
void recordFault(const Fault &fault);
/// Empty until then.
const std::string &firstFault();
void throwIfFaulted();

void explain(const char *call, const std::string &why);
/// The last thing that was printed for this thread, or the first Fault.
const std::string &lastExplanation();

/// Adds a line to the log, if there is one.
void logCall(std::string_view line);

using Body = std::function<void()>;

/// Runs the body of an entry point. Success is zero in every library.
template <typename Status>
Status enter(const char *call, Status cudaFailure, const Body &body) {
  std::lock_guard lock(stateLock());
  try {
    try {
      body();
      return Status{};
    } catch (const Refusal<Status> &refusal) {
      explain(call, refusal.why);
      return refusal.status;
    }
  } catch (const Refusal<cudaError_t> &refusal) {
    explain(call, refusal.why);
  } catch (const Fault &fault) {
    recordFault(fault);
  }
  return cudaFailure;
}

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_CALL_H
