#include "train/log/Trace.h"

#include "support/Json.h"

namespace sprun {
namespace {

constexpr std::string_view purpose = "the collection of the trace";

/// A node or two show the pattern, and a whole cluster's trace is too large to
/// open.
constexpr int mostRanks = 16;

/// This rank's events, as a JSON list.
std::string formatEvents(const std::vector<Executor::Span> &spans,
                         const World &world) {
  Json events = Json::array();
  auto add = [&](Json event) {
    event["pid"] = world.rank() + 1;
    events.push_back(std::move(event));
  };
  add({{"ph", "M"},
       {"name", "process_name"},
       {"args", {{"name", world.nameOf(world.rank())}}}});
  // Perfetto wants a thread's number to be unique among all processes.
  auto trackOf = [&](Stream stream) {
    return 100 * (world.rank() + 1) + static_cast<int>(stream);
  };
  for (Stream stream : schema::EnumValuesStream())
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"tid", trackOf(stream)},
         {"args", {{"name", schema::EnumNameStream(stream)}}}});
  auto microseconds = [](double seconds) {
    return std::llround(seconds * 1e6);
  };
  for (const auto &[label, program, instruction, start, end] : spans)
    add({{"ph", "X"},
         {"name", label},
         {"cat", program},
         {"tid", trackOf(instruction->stream)},
         {"ts", microseconds(start)},
         {"dur", microseconds(end) - microseconds(start)},
         {"args", {{"layer", instruction->location}}}});
  return events.dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace

void startTrace(Executor &executor, World &world) {
  // Each rank's clock starts as it leaves this.
  world.allGather("", purpose);
  if (world.rank() < mostRanks)
    executor.startTrace();
}

void finishTrace(Executor &executor, World &world, const Path &file,
                 const Notify &notify) {
  std::string text;
  if (world.rank() < mostRanks)
    text = formatEvents(executor.finishTrace(), world);
  std::vector<std::string> sizes =
      world.allGather(std::to_string(text.size()), purpose);
  if (!world.isRoot())
    return world.exchange({{Outgoing{0, std::as_bytes(std::span(text))}}}, {},
                          purpose);
  Working working(world);
  Json events = Json::parse(text);
  for (int rank = 1; rank < world.size(); ++rank) {
    std::string more(std::stoull(sizes[rank]), '\0');
    world.exchange({},
                   {{Incoming{rank, std::as_writable_bytes(std::span(more))}}},
                   purpose);
    if (!more.empty())
      for (Json &event : Json::parse(more))
        events.push_back(std::move(event));
  }
  try {
    writeFile(file, Json{{"traceEvents", std::move(events)}}.dump() + "\n");
  } catch (const Error &error) {
    notify(fmt::format("{}. The run goes on without a trace.", error.what()));
  }
}

} // namespace sprun
