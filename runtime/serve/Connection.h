// The bytes between the engine's root and its one client.

#ifndef SPRUN_SERVE_CONNECTION_H
#define SPRUN_SERVE_CONNECTION_H

#include "support/Descriptor.h"
#include "support/Error.h"

namespace sprun {

/// What a read or a write throws once the other end has closed.
Error clientHasGone();

/// A client that passes on the engine's messages cannot do so once it has died.
/// This sends them to that client's standard error, if it has named one.
void takeOverClientsErrors();

class Connection {
public:
  /// Takes the job's standard input and output. Whatever this process prints
  /// from now on goes to standard error.
  static Connection takeStandardStreams();
  explicit Connection(const Descriptor &socket);

  /// Without its newline. Throws for a line of more than `limit` bytes.
  std::string readLine(size_t limit);
  std::string read(size_t count);
  void skip(size_t count);
  void writeLine(std::string line);

  /// Whether nothing reads the replies any more.
  bool isAbandoned() const;

private:
  Connection(Descriptor input, Descriptor output)
      : input(std::move(input)), output(std::move(output)) {}

  /// Waits for some bytes, and takes up to `limit` of them.
  std::string_view take(size_t limit);
  /// Waits until the buffer has a byte at `position`.
  void fill();
  template <typename Transfer>
  size_t transferSome(const Descriptor &end, short event, Transfer transfer);

  Descriptor input, output;
  std::string buffer;
  size_t position = 0;
  bool hasEnded = false;
};

} // namespace sprun

#endif // SPRUN_SERVE_CONNECTION_H
