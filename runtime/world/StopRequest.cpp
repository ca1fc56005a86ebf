#include "world/StopRequest.h"

#include "support/Error.h"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace sprun {
namespace {

/// Names a file that is empty until the launcher is asked to stop. A signal
/// would be lost on a rank that has not started yet.
constexpr const char *stopFileVariable = "SPRUN_STOP_FILE";

bool isListening = false;
std::atomic<bool> isRequested = false;
std::atomic<int> stopFile = -1;

void request(int) {
  int error = errno;
  isRequested = true;
  if (stopFile >= 0) [[maybe_unused]]
    int ignored = ::ftruncate(stopFile, 1);
  errno = error;
}

} // namespace

void listenForStop() {
  isListening = true;
  for (int signal : {SIGTERM, SIGINT, SIGUSR1}) {
    struct sigaction action = {};
    action.sa_handler = request;
    action.sa_flags =
        static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
    ::sigaction(signal, &action, nullptr);
  }
}

bool isListeningForStop() { return isListening; }

void shareStopRequests() {
  stopFile = ::memfd_create("stop", MFD_CLOEXEC);
  if (stopFile < 0)
    throw failure("cannot start the ranks: {}", std::strerror(errno));
  std::string path = fmt::format("/proc/{}/fd/{}", ::getpid(), stopFile.load());
  ::setenv(stopFileVariable, path.c_str(), /*replace=*/1);
  if (isRequested)
    request(0);
}

bool isStopRequested() {
  static const char *path = std::getenv(stopFileVariable);
  struct stat status = {};
  return isRequested ||
         (path && ::stat(path, &status) == 0 && status.st_size > 0);
}

} // namespace sprun
