// Calls and replies, as all ranks see them. docs/engine.md has the protocol.

#ifndef SPRUN_SERVE_CLIENT_H
#define SPRUN_SERVE_CLIENT_H

#include "serve/Listener.h"
#include "support/Json.h"
#include "world/World.h"

namespace sprun {

constexpr int protocolVersion = 1;

struct Call {
  std::string name;
  /// Its first line.
  Json arguments;
  /// The size of its records, as JSON Lines.
  int64_t bytes = 0;
  /// Only the root has them, and only if they are within the limit.
  std::string records;
};

/// All ranks make every call together. What they throw ends the engine.
class Client {
public:
  /// Without a socket, calls come on standard input.
  Client(World &world, const std::optional<Path> &socket, int64_t maxCallBytes);
  ~Client() {
    if (hasGone())
      takeOverClientsErrors();
  }

  /// Waits for as long as the client is connected, whatever the timeout.
  Call receive();
  /// Sends the root's `line`, which is a JSON object.
  void reply(std::string line);

  /// Any rank may ask this alone, and only the root can tell.
  bool hasGone() const { return connection && connection->isAbandoned(); }

private:
  void readOnRoot(Call &call);

  World &world;
  int64_t maxCallBytes;
  std::optional<Listener> listener;
  std::optional<Connection> connection;
};

} // namespace sprun

#endif // SPRUN_SERVE_CLIENT_H
