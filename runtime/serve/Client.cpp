#include "serve/Client.h"

#include "support/Text.h"

namespace sprun {

constexpr std::string_view awaitingCall = "the wait for a call";

Client::Client(World &world, const std::optional<Path> &socket,
               int64_t maxCallBytes)
    : world(world), maxCallBytes(maxCallBytes) {
  together(world, "the start of the engine", [&] {
    if (socket && world.isRoot())
      listener.emplace(*socket);
    else if (world.isRoot())
      connection = Connection::takeStandardStreams();
    else if (!socket)
      ::dup2(STDERR_FILENO, STDOUT_FILENO);
  });
}

void Client::readOnRoot(Call &call) {
  if (listener) {
    connection = listener->accept();
    listener.reset();
  }
  constexpr size_t maxLineBytes = 1 << 16;
  std::string line = connection->readLine(maxLineBytes);
  Json &first = call.arguments = parseJsonObject(line, "a call's first line");
  first.emplace("bytes", 0);
  if (!first["call"].is_string() || !isInt64(first["bytes"]) ||
      first["bytes"] < 0)
    throw badInput(R"(a call starts with a line like {{"call": "forward", )"
                   R"("bytes": 100}}, and not with {})",
                   printable(line));
  if (int64_t bytes = first["bytes"]; bytes > maxCallBytes)
    connection->skip(bytes);
  else
    call.records = connection->read(bytes);
}

Call Client::receive() {
  Call call;
  together(world, awaitingCall, [&] {
    if (world.isRoot())
      readOnRoot(call);
  });
  std::string own = world.isRoot() ? call.arguments.dump() : "";
  call.arguments = Json::parse(world.allGather(own, awaitingCall).front());
  call.name = call.arguments["call"];
  call.bytes = call.arguments["bytes"];
  return call;
}

void Client::reply(std::string line) {
  together(world, "the reply to a call", [&] {
    if (world.isRoot())
      connection->writeLine(std::move(line));
  });
}

} // namespace sprun
