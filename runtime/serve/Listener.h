// A Unix socket that waits for the engine's one client.

#ifndef SPRUN_SERVE_LISTENER_H
#define SPRUN_SERVE_LISTENER_H

#include "serve/Connection.h"
#include "support/Files.h"

namespace sprun {

class Listener {
public:
  /// Creates the socket, which only this user can open. It replaces one that a
  /// killed engine left, and refuses any other file at the path.
  explicit Listener(Path path);
  Listener(const Listener &) = delete;
  Listener &operator=(const Listener &) = delete;
  /// Removes the socket, so that no second client can connect.
  ~Listener();

  /// Waits for the first process of this user that sends anything.
  Connection accept() const;

private:
  Path path;
  Descriptor socket;
};

} // namespace sprun

#endif // SPRUN_SERVE_LISTENER_H
