#include "support/Error.h"

#include <cstdio>
#include <filesystem>

namespace sprun {

Error toError(const std::exception &exception) {
  if (const auto *error = dynamic_cast<const Error *>(&exception))
    return *error;
  if (dynamic_cast<const std::bad_alloc *>(&exception))
    return failure("out of memory");
  if (const auto *error =
          dynamic_cast<const std::filesystem::filesystem_error *>(&exception))
    return failure("{}: {}", error->path1().string(), error->code().message());
  return failure("{}", exception.what());
}

void printError(std::string_view program, const Error &error) {
  std::fflush(stdout);
  // fmt::print would throw on a closed pipe, and lose the exit status.
  std::fputs(fmt::format("{}: error: {}\n", program, error.what()).c_str(),
             stderr);
}

int runMain(std::string_view program, const std::function<ExitStatus()> &body) {
  try {
    return static_cast<int>(body());
  } catch (const std::exception &exception) {
    Error error = toError(exception);
    printError(program, error);
    return static_cast<int>(error.status());
  }
}

} // namespace sprun
