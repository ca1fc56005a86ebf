#include "plan/PlanChecker.h"

#include "plan/GeneratedKernels.h"
#include "plan/Hazards.h"
#include "plan/KernelSignatures.h"
#include "plan/Mesh.h"
#include "plan/Require.h"
#include "plan/StoredTensors.h"
#include "plan/TrainingContract.h"
#include "support/Error.h"
#include "support/Text.h"

#include <set>

namespace sprun {
namespace {

constexpr size_t maxDims = 6;
/// Some checks take the square of these counts.
constexpr size_t maxAxes = 16, maxPrograms = 64;
constexpr double maxRanks = 0x1p20;
/// Doubles count exactly up to here, and cannot overflow past it.
constexpr double maxBytes = 0x1p53;

/// Runs `check`, and puts what `describe` returns before its complaint.
template <typename Describe, typename Check>
void within(Describe describe, Check check) {
  try {
    check();
  } catch (const Error &error) {
    throw badInput("{} {}", describe(), error.what());
  }
}

double product(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0,
                         [](double total, int64_t extent) {
                           return total * static_cast<double>(extent);
                         });
}

void checkMesh(const Plan &plan) {
  require(plan.mesh.size() <= maxAxes, "its mesh has too many axes");
  std::set<std::string> names;
  Shape sizes;
  for (const schema::MeshAxisT &axis : plan.mesh) {
    require(axis.size >= 1 && names.insert(axis.name).second,
            "its mesh has an empty or repeated axis");
    sizes.push_back(axis.size);
  }
  require(product(sizes) <= maxRanks, "its mesh has too many ranks");
}

class Checker {
public:
  explicit Checker(const Plan &plan) : plan(plan), mesh(plan) {}

  void run() const {
    require(plan.arena_bytes > 0 &&
                static_cast<double>(plan.arena_bytes) < maxBytes,
            "its arena has no possible size");
    require(plan.host_state_bytes >= 0 &&
                plan.host_bytes >= plan.host_state_bytes &&
                static_cast<double>(plan.host_bytes) < maxBytes,
            "its host memory has no possible size");
    for (const schema::Buffer &buffer : plan.buffers)
      require(buffer.offset() >= 0 && buffer.bytes() > 0 &&
                  buffer.bytes() <= plan.arena_bytes - buffer.offset(),
              "it has a buffer outside the arena");
    double elements = 0;
    checkEach("parameter", plan.parameters, [&](const Parameter &parameter) {
      checkShard(*parameter.master, /*isState=*/true);
      elements += product(parameter.master->global_shape);
      require(elements < maxBytes, "makes the model too large");
      const Shape &stored = parameter.checkpoint_shape;
      DType type = parameter.master->view->dtype;
      require((parameter.is_frozen || type == DType::F32) &&
                  (type == DType::I32) == (parameter.master->nf4_span > 0),
              "is of the wrong type");
      require(std::ranges::all_of(stored,
                                  [](int64_t extent) { return extent > 0; }) &&
                  product(stored) < maxBytes &&
                  parameter.checkpoint_start >= 0 &&
                  static_cast<double>(parameter.checkpoint_start) +
                          product(parameter.master->global_shape) <=
                      product(stored) &&
                  (!parameter.is_transposed || stored.size() == 2),
              "is no part of its checkpoint's tensor");
    });
    checkStoredTensors(plan);
    checkEach("input", plan.inputs,
              [&](const Input &input) { checkShard(*input.shard); });
    for (const schema::ConstantT &constant : plan.constants)
      within([] { return "a constant"; },
             [&] {
               checkDense(*constant.view);
               require(byteCount(*constant.view) == std::ssize(constant.data),
                       "does not fill its view");
             });
    require(plan.programs.size() <= maxPrograms, "it has too many programs");
    checkEach("program", plan.programs,
              [&](const Program &program) { checkProgram(program); });
  }

private:
  template <typename Item, typename Check>
  static void checkEach(std::string_view kind, const std::vector<Item> &items,
                        Check check) {
    std::set<std::string_view> names;
    for (const Item &item : items)
      within([&] { return fmt::format("{} {}", kind, printable(item.name)); },
             [&] {
               // checkStoredTensors tells the parts of one tensor apart.
               require(names.insert(item.name).second ||
                           std::is_same_v<Item, Parameter>,
                       "is there twice");
               check(item);
             });
  }

  void checkAxes(AxisNames names) const {
    for (const std::string &name : names)
      require(mesh.hasAxis(name) && std::ranges::count(names, name) == 1,
              "has an unknown or repeated mesh axis");
  }

  void checkView(const View &view, bool mayBeOnHost = false) const {
    require(view.dtype <= DType::MAX && view.shape.size() <= maxDims &&
                view.shape.size() == view.strides.size(),
            "has a malformed view");
    checkAxes(view.shift_axes);
    int64_t size = sizeOf(view.dtype);
    require(view.offset >= 0 && view.offset % size == 0 &&
                view.shift_bytes >= 0 && view.shift_bytes % size == 0,
            "has a misaligned view");
    double elements = 1;
    for (size_t dim = 0; dim < view.shape.size(); ++dim) {
      require(view.shape[dim] >= 1 && view.strides[dim] >= 1,
              "has an empty or reversed view");
      elements += static_cast<double>(view.shape[dim] - 1) *
                  static_cast<double>(view.strides[dim]);
    }
    double end =
        static_cast<double>(view.offset) +
        static_cast<double>(view.shift_bytes) *
            (mesh.groupSize(view.shift_axes) - 1) +
        std::max(elements, product(view.shape)) * static_cast<double>(size);
    if (view.on_host)
      return require(
          mayBeOnHost && view.dtype == DType::F32 &&
              end <= static_cast<double>(plan.host_state_bytes),
          "has a view on the host that is no part of the state there");
    require(end <= static_cast<double>(plan.arena_bytes),
            "has a view outside the arena");
    require(view.buffer < plan.buffers.size(), "has a view of no buffer");
    const schema::Buffer &buffer = plan.buffers[view.buffer];
    require(view.offset >= buffer.offset() &&
                end <= static_cast<double>(buffer.offset() + buffer.bytes()),
            "has a view outside its buffer");
  }

  void checkDense(const View &view, bool mayBeOnHost = false) const {
    checkView(view, mayBeOnHost);
    require(isDense(view.shape, view.strides), "has a view with gaps");
  }

  static bool fillsRecords(const Shard &shard) {
    int64_t span = shard.nf4_span;
    return shard.cut && shard.cut->start % span == 0 &&
           elementCount(shard.cut->shape) % span == 0;
  }

  void checkShard(const Shard &shard, bool isState = false) const {
    checkDense(*shard.view, isState);
    require(shard.nf4_span == 0 || (isState && nf4::isSpan(shard.nf4_span)),
            "is quantised in an unknown way");
    const Shape &local = blockShape(shard);
    require(shard.global_shape.size() == local.size() &&
                shard.axes.size() == local.size(),
            "has a block and a tensor of different ranks");
    require(local.size() <= maxDims, "has too many dimensions");
    std::vector<std::string> used;
    if (shard.cut) {
      checkAxes(used = shard.cut->axes);
      double bucket =
          static_cast<double>(countHeld(shard)) * mesh.groupSize(used);
      require(bucket < maxBytes, "is in a bucket that is too large");
      require(shard.cut->start >= 0 &&
                  static_cast<double>(shard.cut->start) + product(local) <=
                      bucket,
              "has a block outside its bucket");
    }
    for (size_t dim = 0; dim < local.size(); ++dim) {
      const std::vector<std::string> &names = shard.axes[dim].names;
      used.insert(used.end(), names.begin(), names.end());
      checkAxes(used);
      require(shard.global_shape[dim] >= 1 &&
                  (shard.global_shape[dim] - 1) / mesh.groupSize(names) + 1 ==
                      local[dim],
              "has blocks that do not make up its tensor");
    }
    require(product(shard.global_shape) < maxBytes, "is too large");
    require(shard.nf4_span == 0 || fillsRecords(shard),
            "does not fill whole records of NF4");
  }

  void checkCollective(const Collective &collective) const {
    checkAxes(collective.axes);
    checkDense(*collective.send);
    checkDense(*collective.receive);
    require(collective.send->dtype == collective.receive->dtype,
            "changes its element type");
    int64_t ranks = mesh.groupSize(collective.axes);
    int64_t sent = elementCount(collective.send->shape);
    int64_t received = elementCount(collective.receive->shape);
    auto isBlockOf = [&](int64_t block, int64_t whole) {
      return whole % ranks == 0 && whole / ranks == block;
    };
    bool sums = collective.send->dtype == DType::F32 ||
                collective.send->dtype == DType::BF16;
    bool fits = false;
    switch (collective.kind) {
    case CollectiveKind::AllToAll:
      fits = isBlockOf(sent / ranks, received) && sent == received;
      break;
    case CollectiveKind::AllGather:
      fits = isBlockOf(sent, received);
      break;
    case CollectiveKind::ReduceScatter:
      fits = sums && isBlockOf(received, sent);
      break;
    case CollectiveKind::AllReduce:
      fits = sums && sent == received;
      break;
    }
    require(fits, "has views that do not fit its kind and its group");
    require(collective.micro_batches <= schema::MicroBatches::MAX,
            "runs in unknown micro-batches");
  }

  void checkInstruction(const Instruction &instruction,
                        std::set<uint32_t> &recorded) const {
    const schema::ActionUnion &action = instruction.action;
    require(action.value && instruction.stream <= Stream::MAX, "is unknown");
    if (const Launch *launch = action.AsLaunch()) {
      for (const auto *arguments : {&launch->reads, &launch->writes})
        for (const Argument &argument : *arguments)
          checkView(*argument.view);
      within([&] { return printable(launch->kernel); },
             [&] {
               checkLaunch(*launch, targetOf(plan));
               checkGeneratedLaunch(*launch, plan);
             });
    } else if (const Collective *collective = action.AsCollective()) {
      checkCollective(*collective);
    } else if (const Transfer *transfer = action.AsTransfer()) {
      checkDense(*transfer->view);
      require(transfer->host_offset >= 0 &&
                  byteCount(*transfer->view) <=
                      plan.host_bytes - transfer->host_offset,
              "copies outside the host's memory");
    } else if (const auto *record = action.AsRecordEvent()) {
      require(record->event < plan.event_count, "records an unknown event");
      recorded.insert(record->event);
    } else {
      require(recorded.contains(action.AsWaitEvent()->event),
              "waits for an event that was not recorded");
    }
  }

  void checkProgram(const Program &program) const {
    std::set<uint32_t> recorded;
    for (const Instruction &instruction : program.instructions)
      within(
          [&] {
            return fmt::format("instruction {} ({})",
                               &instruction - program.instructions.data(),
                               printable(instruction.location));
          },
          [&] { checkInstruction(instruction, recorded); });
    checkEach("output", program.outputs, [&](const Output &output) {
      checkShard(*output.shard, program.name == programs::resetOptimizer);
    });
  }

  const Plan &plan;
  Mesh mesh;
};

} // namespace

void checkPlan(const Plan &plan, std::string_view name) {
  within([&] { return fmt::format("{}: is not valid:", name); },
         [&] {
           if (!findTarget(plan.target))
             throw badInput("its target '{}' is none of this sprun's",
                            printable(plan.target));
           checkMesh(plan);
           checkGeneratedCode(plan);
           Checker(plan).run();
           checkTrainingContract(plan);
           checkHazards(plan);
         });
}

} // namespace sprun
