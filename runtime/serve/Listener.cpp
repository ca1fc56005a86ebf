#include "serve/Listener.h"

#include <cerrno>
#include <cstring>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace sprun {
namespace {

Descriptor makeSocket(int flags = 0) {
  return Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
}

sockaddr_un makeAddress(const Path &path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path)
    throw badInput("--socket {}: a socket's path can have at most {} bytes",
                   path.string(), sizeof address.sun_path - 1);
  path.native().copy(address.sun_path, path.native().size());
  return address;
}

const sockaddr *asGeneric(const sockaddr_un &address) {
  return reinterpret_cast<const sockaddr *>(&address);
}

void removeStaleSocket(const Path &path, const sockaddr_un &address) {
  std::error_code ignored;
  std::filesystem::file_status status = symlink_status(path, ignored);
  if (!exists(status))
    return;
  if (!is_socket(status))
    throw badInput("--socket {}: exists, and is no socket. Name another file.",
                   path.string());
  Descriptor probe = makeSocket(SOCK_NONBLOCK);
  if (::connect(*probe, asGeneric(address), sizeof address) == 0 ||
      errno != ECONNREFUSED)
    throw badInput("--socket {}: another process is listening on it",
                   path.string());
  remove(path);
}

bool isOfThisUser(const Descriptor &client) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  return ::getsockopt(*client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

/// False for a client that leaves first, as another engine's probe does.
bool awaitFirstByte(const Descriptor &client) {
  char byte = 0;
  return TEMP_FAILURE_RETRY(::recv(*client, &byte, 1, MSG_PEEK)) > 0;
}

} // namespace

Listener::Listener(Path given) : path(std::move(given)), socket(makeSocket()) {
  sockaddr_un address = makeAddress(path);
  removeStaleSocket(path, address);
  constexpr int backlog = 8;
  // Linux creates the file with the socket's mode, so it is never open to all.
  if (!socket || ::fchmod(*socket, S_IRUSR | S_IWUSR) != 0 ||
      ::bind(*socket, asGeneric(address), sizeof address) != 0 ||
      ::listen(*socket, backlog) != 0)
    throw badInput("--socket {}: cannot create it: {}", path.string(),
                   std::strerror(errno));
}

Listener::~Listener() { ::unlink(path.c_str()); }

Connection Listener::accept() const {
  while (true) {
    Descriptor client(::accept4(*socket, nullptr, nullptr, SOCK_CLOEXEC));
    if (!client && errno != EINTR && errno != ECONNABORTED)
      throw failure("--socket {}: cannot accept a client: {}", path.string(),
                    std::strerror(errno));
    if (client && isOfThisUser(client) && awaitFirstByte(client))
      return Connection(client);
  }
}

} // namespace sprun
