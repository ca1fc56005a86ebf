// Finds reads of unwritten memory, overlaps between live buffers, and races
// between streams. It walks each program once, with a vector clock for each
// stream.

#include "plan/Hazards.h"

#include "plan/LaunchArguments.h"
#include "plan/Mesh.h"
#include "plan/MicroBatchPlace.h"
#include "plan/Require.h"
#include "plan/TrainingContract.h"
#include "support/Error.h"
#include "support/Text.h"

#include <array>
#include <map>
#include <ranges>
#include <unordered_map>

namespace sprun {
namespace {

/// For each stream, how many of its instructions are known to be done.
using Clock = std::array<int64_t, static_cast<size_t>(Stream::MAX) + 1>;

bool covers(const Clock &clock, const Clock &other) {
  return std::ranges::equal(clock, other, std::greater_equal());
}

/// Earlier programs count as the compute stream's first instruction.
constexpr Clock programStart = {1};

void join(Clock &clock, const Clock &other) {
  std::ranges::transform(clock, other, clock.begin(), std::ranges::max);
}

/// A value for every byte, stored as runs. Each run ends where the next starts.
template <typename Value>
class Runs {
public:
  /// Splits runs at `first` and `end`, and returns those in between.
  auto cut(int64_t first, int64_t end) {
    auto from = startAt(first);
    return std::ranges::subrange(from, startAt(end));
  }

  void assign(int64_t first, int64_t end, const Value &value) {
    auto replaced = cut(first, end);
    runs.erase(replaced.begin(), replaced.end());
    runs[first] = value;
  }

private:
  auto startAt(int64_t at) {
    return runs.emplace(at, std::prev(runs.upper_bound(at))->second).first;
  }

  std::map<int64_t, Value> runs = {{INT64_MIN, Value()}};
};

struct LastAccess {
  Clock writes = programStart, uses = programStart;
};

struct History {
  /// For each byte, since one chunk of a buffer can be sent while another is
  /// computed.
  Runs<LastAccess> bytes;
  /// The last use of any of its bytes, and of the buffers that had its memory
  /// before it.
  Clock uses = programStart, earlierUses = programStart;
  /// The span of the bytes written so far, and the lowest `min_targets` of
  /// those writes.
  int64_t first = INT64_MAX, end = 0, minTargets = INT64_MAX;
  /// The micro-batches in which all those writes run.
  schema::MicroBatches microBatches = schema::MicroBatches::Every;
  bool isReplaced = false;
};

/// Which buffer holds each run of the arena.
class Owners {
public:
  /// Calls `replace` with each earlier owner of any of these bytes.
  template <typename Replace>
  void take(int64_t first, int64_t end, uint32_t owner, Replace replace) {
    for (auto [start, earlier] : runs.cut(first, end))
      if (earlier)
        replace(*earlier);
    runs.assign(first, end, owner);
  }

private:
  Runs<std::optional<uint32_t>> runs;
};

/// The stream of each group's collectives, by the group of rank 0.
using GroupStreams = std::map<std::vector<int>, Stream>;

class Walk {
public:
  Walk(const Plan &plan, Owners lasting, GroupStreams &groupStreams)
      : plan(plan), mesh(plan), owners(std::move(lasting)),
        groupStreams(groupStreams) {}

  void step(const Instruction &instruction, schema::MicroBatches which) {
    microBatches = which;
    stream = static_cast<size_t>(instruction.stream);
    minTargets = instruction.min_targets;
    const schema::ActionUnion &action = instruction.action;
    if (action.AsRecordEvent() || action.AsWaitEvent())
      return order(action);
    ++clocks[stream][stream];
    if (const Launch *launch = action.AsLaunch()) {
      for (const kernels::OperandSpec &operand : kernelOf(*launch).operands) {
        const View *view = findView(*launch, operand);
        if (view && readsOperand(*launch, operand))
          read(*view);
        if (view && operand.isWritten())
          write(*view);
      }
    } else if (const Collective *collective = action.AsCollective()) {
      checkTurn(*collective, instruction.stream);
      require(areApart(*collective->send, *collective->receive) ||
                  worksInPlace(*collective),
              "is a collective that overwrites what it has yet to send");
      read(*collective->send);
      write(*collective->receive);
    } else {
      copy(*action.AsTransfer());
    }
    for (uint32_t buffer : std::exchange(touched, {}))
      require(!histories[buffer].isReplaced, overlaps);
  }

  void finish(const Program &program) {
    stream = minTargets = 0;
    microBatches = schema::MicroBatches::Every;
    for (const Clock &clock : clocks)
      require(covers(clocks[0], clock),
              "leaves work that the compute stream has not waited for");
    for (const Output &output : program.outputs) {
      if (output.shard->view->on_host)
        continue;
      read(*output.shard->view);
      require(!histories[output.shard->view->buffer].isReplaced, overlaps);
    }
  }

private:
  static constexpr std::string_view overlaps =
      "uses a buffer that overlaps another live one";
  static constexpr std::string_view races =
      "races with another stream: no event orders them";

  void order(const schema::ActionUnion &action) {
    require(minTargets == 0, "is an event that may be skipped");
    if (const auto *record = action.AsRecordEvent())
      events[record->event] = clocks[stream];
    else
      join(clocks[stream], events[action.AsWaitEvent()->event]);
  }

  /// Every rank runs the same list, so ranks can only disagree on the order of
  /// a group's collectives if those are on several streams, or if some ranks
  /// skip one.
  void checkTurn(const Collective &collective, Stream own) const {
    require(own == Stream::Communication || own == Stream::Network,
            "is a collective off the communication and network streams, so "
            "ranks may differ in their order");
    require(groupStreams.try_emplace(mesh.groupOf(0, collective.axes), own)
                    .first->second == own,
            "is a collective of a group that also uses another stream, so "
            "ranks may differ in their order");
    for (const schema::AxesT &dim :
         findNamed(plan.inputs, inputs::targetLabels)->shard->axes)
      require(minTargets <= 0 ||
                  std::ranges::find_first_of(dim.names, collective.axes) ==
                      dim.names.end(),
              "is a collective that only some of its ranks may skip");
  }

  bool areApart(const View &a, const View &b) const {
    return mesh.endOf(a) <= b.offset || mesh.endOf(b) <= a.offset;
  }

  /// The only overlaps that NCCL and the CPU's collectives allow.
  static bool worksInPlace(const Collective &collective) {
    const View &send = *collective.send, &receive = *collective.receive;
    auto isOwnBlock = [&](const View &block, const View &whole) {
      return whole.shift_bytes == 0 && block.shift_axes == collective.axes &&
             block.shift_bytes == byteCount(block);
    };
    if (send.offset != receive.offset)
      return false;
    switch (collective.kind) {
    case CollectiveKind::AllGather:
      return isOwnBlock(send, receive);
    case CollectiveKind::ReduceScatter:
      return isOwnBlock(receive, send);
    case CollectiveKind::AllReduce:
      return send.shift_axes == receive.shift_axes &&
             send.shift_bytes == receive.shift_bytes;
    default:
      return false;
    }
  }

  void copy(const Transfer &transfer) {
    require(stream == static_cast<size_t>(Stream::Copy) && minTargets == 0,
            "is a transfer off the copy stream, or one that may be skipped");
    int64_t bytes = byteCount(*transfer.view);
    // The copy stream orders all uses of the state on the host.
    if (transfer.host_offset < plan.host_state_bytes) {
      require(transfer.host_offset + bytes <= plan.host_state_bytes,
              "copies past the end of the state on the host");
      return transfer.to_host ? read(*transfer.view) : write(*transfer.view);
    }
    if (!transfer.to_host) {
      require(onHost[transfer.host_offset] == bytes,
              "reads the host's memory before it is written");
      return write(*transfer.view);
    }
    read(*transfer.view);
    auto before = onHost.lower_bound(transfer.host_offset + bytes);
    require(before == onHost.begin() ||
                std::prev(before)->first + std::prev(before)->second <=
                    transfer.host_offset,
            "overlaps another live copy on the host");
    onHost[transfer.host_offset] = bytes;
  }

  void read(const View &view) {
    History &history = histories[view.buffer];
    require(plan.buffers[view.buffer].lasts() ||
                (history.first <= view.offset &&
                 mesh.endOf(view) <= history.end &&
                 history.minTargets <= minTargets),
            "reads a buffer before it is written");
    require(history.microBatches == schema::MicroBatches::Every ||
                history.microBatches == microBatches,
            "reads a buffer that only other micro-batches write");
    access(view, /*isWrite=*/false);
  }

  void access(const View &view, bool isWrite) {
    History &history = histories[view.buffer];
    const Clock &clock = clocks[stream];
    require(covers(clock, history.earlierUses), races);
    for (auto &[start, last] :
         history.bytes.cut(view.offset, mesh.endOf(view))) {
      require(covers(clock, isWrite ? last.uses : last.writes), races);
      last.uses[stream] = clock[stream];
      if (isWrite)
        last.writes[stream] = clock[stream];
    }
    history.uses[stream] = clock[stream];
    touched.push_back(view.buffer);
  }

  void write(const View &view) {
    History &history = histories[view.buffer];
    const schema::Buffer &buffer = plan.buffers[view.buffer];
    if (!buffer.lasts() && history.end == 0)
      owners.take(buffer.offset(), buffer.offset() + buffer.bytes(),
                  view.buffer, [&](uint32_t other) {
                    require(!plan.buffers[other].lasts(), overlaps);
                    join(history.earlierUses, histories[other].uses);
                    histories[other].isReplaced = true;
                  });
    access(view, /*isWrite=*/true);
    history.first = std::min(history.first, view.offset);
    history.end = std::max(history.end, mesh.endOf(view));
    history.minTargets = std::min(history.minTargets, minTargets);
    if (buffer.lasts() || microBatches == schema::MicroBatches::Every)
      return;
    schema::MicroBatches before =
        std::exchange(history.microBatches, microBatches);
    require(before == schema::MicroBatches::Every || before == microBatches,
            "writes a buffer that other micro-batches write a part of");
  }

  const Plan &plan;
  Mesh mesh;
  Owners owners;
  GroupStreams &groupStreams;
  std::array<Clock, std::tuple_size_v<Clock>> clocks = {programStart};
  std::unordered_map<uint32_t, Clock> events;
  std::unordered_map<uint32_t, History> histories;
  /// The size of each copy on the host, by its offset.
  std::map<int64_t, int64_t> onHost;
  /// These four describe the current instruction.
  size_t stream = 0;
  int64_t minTargets = 0;
  schema::MicroBatches microBatches = schema::MicroBatches::Every;
  std::vector<uint32_t> touched;
};

/// The runtime writes parameters, inputs and constants between programs, so
/// they must be in buffers that no program reuses.
Owners placeLasting(const Plan &plan) {
  auto lasts = [&](const View &view) {
    require(
        view.on_host || plan.buffers[view.buffer].lasts(),
        "it has a parameter, input or constant in a buffer that does not last");
  };
  for (const Parameter &parameter : plan.parameters)
    lasts(*parameter.master->view);
  for (const Input &input : plan.inputs)
    lasts(*input.shard->view);
  for (const schema::ConstantT &constant : plan.constants)
    lasts(*constant.view);
  Owners owners;
  for (uint32_t number = 0; number < plan.buffers.size(); ++number)
    if (const schema::Buffer &buffer = plan.buffers[number]; buffer.lasts())
      owners.take(buffer.offset(), buffer.offset() + buffer.bytes(), number,
                  [](uint32_t) {
                    throw badInput(
                        "it has a lasting buffer that overlaps another");
                  });
  return owners;
}

} // namespace

void checkHazards(const Plan &plan) {
  Owners lasting = placeLasting(plan);
  GroupStreams groupStreams;
  for (const Program &program : plan.programs) {
    Walk walk(plan, lasting, groupStreams);
    std::vector microBatches = listMicroBatches(plan, program);
    size_t next = 0;
    try {
      for (; next < program.instructions.size(); ++next)
        walk.step(program.instructions[next], microBatches[next]);
      walk.finish(program);
    } catch (const Error &error) {
      std::string where =
          next == program.instructions.size()
              ? "at its end"
              : fmt::format("instruction {} ({})", next,
                            printable(program.instructions[next].location));
      throw badInput("program {} {} {}", printable(program.name), where,
                     error.what());
    }
  }
}

} // namespace sprun
