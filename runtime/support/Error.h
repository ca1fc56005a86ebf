// The runtime's one error type.

#ifndef SPRUN_SUPPORT_ERROR_H
#define SPRUN_SUPPORT_ERROR_H

#include <fmt/format.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

namespace sprun {

enum class ExitStatus { Done = 0, Failure = 1, BadInput = 2, Stopped = 75 };

/// Carries a finished message to `main`, which prints it.
class Error : public std::runtime_error {
public:
  Error(ExitStatus status, const std::string &message)
      : std::runtime_error(message), exitStatus(status) {}

  ExitStatus status() const { return exitStatus; }

private:
  ExitStatus exitStatus;
};

/// Something that the user gave is wrong.
template <typename... Args>
Error badInput(fmt::format_string<Args...> format, Args &&...args) {
  return {ExitStatus::BadInput,
          fmt::format(format, std::forward<Args>(args)...)};
}

/// Something went wrong while running.
template <typename... Args>
Error failure(fmt::format_string<Args...> format, Args &&...args) {
  return {ExitStatus::Failure,
          fmt::format(format, std::forward<Args>(args)...)};
}

/// Any exception as an Error.
Error toError(const std::exception &exception);

void printError(std::string_view program, const Error &error);

/// Runs `body`, prints what it throws, and returns the exit status.
int runMain(std::string_view program, const std::function<ExitStatus()> &body);

} // namespace sprun

#endif // SPRUN_SUPPORT_ERROR_H
