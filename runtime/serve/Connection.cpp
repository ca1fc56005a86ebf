#include "serve/Connection.h"

#include "support/Files.h"
#include "support/Text.h"
#include "world/World.h"

#include <cerrno>
#include <cstdlib>
#include <fcntl.h>
#include <poll.h>

namespace sprun {

static Descriptor duplicate(int number) {
  return Descriptor(::fcntl(number, F_DUPFD_CLOEXEC, 0));
}

/// A client that reads the engine's standard error names its own by this.
constexpr const char *clientErrorsVariable = "SPRUN_CLIENT_STDERR";

/// A rank reaches its launcher's stream directly where it can, so that it
/// notices when the other end closes.
static Descriptor openJobStream(int number, int flags) {
  if (const char *folder = std::getenv(descriptorFolderVariable)) {
    Path path = Path(folder) / std::to_string(number);
    if (Descriptor own(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK));
        own)
      return own;
  }
  // A rank has only the three standard streams of its launcher's.
  return number > STDERR_FILENO && isLaunchedRank() ? Descriptor()
                                                    : duplicate(number);
}

/// Returns the bytes that `transfer` moved, once it has moved any.
template <typename Transfer>
size_t Connection::transferSome(const Descriptor &end, short event,
                                Transfer transfer) {
  while (true) {
    pollfd ready = {.fd = *end, .events = event};
    ssize_t count = ::poll(&ready, 1, -1) < 0 ? -1 : transfer();
    if (count > 0)
      return count;
    hasEnded = count == 0 || (errno != EINTR && errno != EAGAIN);
    if (hasEnded)
      throw clientHasGone();
  }
}

Error clientHasGone() {
  return failure("the client has gone without closing the engine, so the "
                 "engine ends too");
}

Connection Connection::takeStandardStreams() {
  Connection connection(openJobStream(STDIN_FILENO, O_RDONLY),
                        openJobStream(STDOUT_FILENO, O_WRONLY | O_APPEND));
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  return connection;
}

Connection::Connection(const Descriptor &socket)
    : Connection(duplicate(*socket), duplicate(*socket)) {}

void Connection::fill() {
  if (position < buffer.size())
    return;
  constexpr size_t blockBytes = 1 << 16;
  buffer.resize(blockBytes);
  position = 0;
  buffer.resize(transferSome(input, POLLIN, [&] {
    return ::read(*input, buffer.data(), blockBytes);
  }));
}

std::string_view Connection::take(size_t limit) {
  fill();
  std::string_view bytes = std::string_view(buffer).substr(position, limit);
  position += bytes.size();
  return bytes;
}

std::string Connection::readLine(size_t limit) {
  std::string line;
  while (!line.ends_with('\n')) {
    fill();
    size_t end = buffer.find('\n', position);
    line += take(end == std::string::npos ? end : end + 1 - position);
    if (line.size() > limit)
      throw badInput("a call's first line is longer than {}",
                     formatBytes(static_cast<int64_t>(limit)));
  }
  line.pop_back();
  return line;
}

std::string Connection::read(size_t count) {
  std::string bytes;
  while (bytes.size() < count)
    bytes += take(count - bytes.size());
  return bytes;
}

void Connection::skip(size_t count) {
  while (count > 0)
    count -= take(count).size();
}

void Connection::writeLine(std::string line) {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();)
    rest.remove_prefix(transferSome(output, POLLOUT, [&] {
      return ::write(*output, rest.data(), rest.size());
    }));
}

bool Connection::isAbandoned() const {
  pollfd closed = {.fd = *output};
  return hasEnded || ::poll(&closed, 1, 0) > 0;
}

void takeOverClientsErrors() {
  const char *text = std::getenv(clientErrorsVariable);
  if (std::optional<int64_t> number = parseInteger(text ? text : ""))
    if (Descriptor errors =
            openJobStream(static_cast<int>(*number), O_WRONLY | O_APPEND))
      ::dup2(*errors, STDERR_FILENO);
}

} // namespace sprun
