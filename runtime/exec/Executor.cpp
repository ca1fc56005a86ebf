#include "exec/Executor.h"

#include "exec/BesideCopies.h"
#include "exec/ResolveLaunch.h"
#include "plan/LaunchArguments.h"
#include "plan/Work.h"
#include "schema/Contract.h"
#include "support/Stopwatch.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <cstring>

namespace sprun {
namespace {

/// A named stretch of work in a profiler's timeline.
class Range {
public:
  Range(Backend &backend, const std::string &name)
      : name(name), backend(backend) {
    backend.openRange(name);
  }
  Range(const Range &) = delete;
  Range &operator=(const Range &) = delete;
  ~Range() { backend.closeRange(); }

  const std::string &name;

private:
  Backend &backend;
};

} // namespace

Executor::Executor(const Plan &plan, std::unique_ptr<Backend> device, int rank,
                   bool usesCopyEngines)
    : plan(plan), mesh(plan), rank(rank), backend(std::move(device)),
      arena(backend->allocate(plan.arena_bytes)),
      host(plan.host_bytes > 0 ? backend->allocateOnHost(plan.host_bytes)
                               : nullptr) {
  if (std::getenv("SPRUN_POISON_ARENA"))
    poisonArena();
  for (const schema::ConstantT &constant : plan.constants)
    write(*constant.view, std::as_bytes(std::span(constant.data)));
  if (!plan.kernels.empty())
    backend->loadCode(plan);
  double workBetweenPauses = traitsOf(targetOf(plan)).workPerTenthSecond;
  for (const Program &program : plan.programs) {
    std::vector<Step> &steps = programs[program.name];
    double work = workBetweenPauses;
    std::vector microBatches = listMicroBatches(plan, program);
    std::vector besideCopies = findBesideCopiesAlone(program);
    for (const Instruction &instruction : program.instructions) {
      size_t index = steps.size();
      steps.push_back({&instruction, microBatches[index],
                       !instruction.beside_collective.empty() &&
                           !(usesCopyEngines && besideCopies[index])});
      prepare(steps.back(), program.name);
      if (work >= workBetweenPauses) {
        steps.back().followsPause = true;
        work = 0;
      }
      if (const Launch *launch = instruction.action.AsLaunch())
        work += workOf(*launch, plan);
    }
    combineLaunches(steps);
  }
}

/// Combines each run of consecutive launches. A run ends wherever the host has
/// something to do or to decide.
void Executor::combineLaunches(std::span<Step> steps) {
  // A longer run could fill a device's queue, and block past any deadline.
  constexpr size_t mostLaunches = 64;
  while (!steps.empty()) {
    const Instruction &first = *steps.front().instruction;
    size_t length = 0;
    for (; length < std::min(steps.size(), mostLaunches); ++length) {
      const Instruction &next = *steps[length].instruction;
      if (!next.action.AsLaunch() || next.stream != first.stream ||
          next.min_targets != first.min_targets ||
          steps[length].microBatches != steps.front().microBatches ||
          next.beside_collective != first.beside_collective ||
          (steps[length].followsPause && length > 0))
        break;
    }
    if (length > 0)
      steps.front().combined = combine(steps.first(length));
    steps = steps.subspan(std::max<size_t>(length, 1));
  }
}

std::optional<Executor::Combined> Executor::combine(std::span<Step> run) {
  const Instruction &first = *run.front().instruction;
  Combined combined{.length = run.size(),
                    .name = fmt::format("{} to {}", first.location,
                                        run.back().instruction->location)};
  for (Forms::Choice form : Forms::all) {
    if (std::ranges::none_of(run,
                             [&](Step &step) { return !!step.forms[form]; }))
      continue;
    std::vector<Task> tasks;
    for (const Step &step : run)
      tasks.push_back(step.forms.find(form));
    combined.forms[form] = backend->combine(tasks, first.stream);
    if (!combined.forms[form])
      return std::nullopt;
  }
  return combined;
}

/// All ones is NaN in both f32 and bf16, so a read before a write shows.
void Executor::poisonArena() {
  constexpr int64_t pieceBytes = 1 << 20;
  std::vector<std::byte> ones(pieceBytes, std::byte{0xFF});
  for (int64_t start = 0; start < plan.arena_bytes; start += pieceBytes)
    backend->upload(
        arena + start,
        std::span(ones).first(std::min(pieceBytes, plan.arena_bytes - start)),
        Stream::Compute);
  std::fill_n(host, plan.host_state_bytes, ones.front());
}

Tensor Executor::resolve(const View &view) const {
  return {arena + mesh.offsetOf(view, rank), view.dtype, view.shape,
          view.strides};
}

KernelCall Executor::resolve(const Launch &launch) const {
  return resolveLaunch(launch, [&](const View &view) { return resolve(view); });
}

void Executor::prepareLaunch(const Launch &launch, Step &step) {
  Stream stream = step.instruction->stream;
  KernelCall call = resolve(launch);
  auto prepareForms = [&](bool startsSum) {
    if (const auto *matmul = std::get_if<kernels::Matmul<Tensor>>(&call))
      if (std::optional<RowSplit> split = RowSplit::of(*matmul))
        (startsSum ? step.startingParts : step.parts)
            .emplace(*matmul, *split, *backend, stream);
    step.forms[{startsSum, false}] = backend->prepare(call, stream);
    if (step.mayLeaveRoom)
      step.forms[{startsSum, true}] =
          backend->prepareBesideCollective(call, stream);
  };
  prepareForms(/*startsSum=*/false);
  std::visit(
      [&](auto &kernel) {
        if constexpr (requires { kernel.startsSum; }) {
          if (kernel.startsSum.value_or(false)) {
            kernel.accumulate = false;
            step.sum = kernel.c;
          }
        }
      },
      call);
  if (!step.sum)
    return;
  prepareForms(/*startsSum=*/true);
  step.clearSum =
      backend->prepare(kernels::Zero<Tensor>{.to = step.sum}, stream);
}

void Executor::prepare(Step &step, std::string_view program) {
  const Instruction &instruction = *step.instruction;
  Stream stream = instruction.stream;
  Task &task = step.forms[{}];
  if (const Launch *launch = instruction.action.AsLaunch()) {
    prepareLaunch(*launch, step);
    step.label = launch->kernel;
  } else if (const Collective *collective = instruction.action.AsCollective()) {
    step.label = nameOf(collective->kind);
    task = backend->prepare(
        CollectiveCall{collective->kind, mesh.groupOf(rank, collective->axes),
                       resolve(*collective->send),
                       resolve(*collective->receive),
                       fmt::format("the {} over {} of {} ({})", step.label,
                                   fmt::join(collective->axes, ","),
                                   printable(instruction.location), program)},
        stream);
  } else if (const Transfer *transfer = instruction.action.AsTransfer()) {
    std::byte *to = resolve(*transfer->view).data,
              *from = host + transfer->host_offset;
    if (transfer->to_host)
      std::swap(to, from);
    task = backend->prepare(TransferCall{to, from, byteCount(*transfer->view)},
                            stream);
    step.label = "transfer";
  } else if (const auto *record = instruction.action.AsRecordEvent()) {
    task = [this, record, stream] { backend->record(record->event, stream); };
  } else {
    const auto *wait = instruction.action.AsWaitEvent();
    task = [this, wait, stream] { backend->wait(wait->event, stream); };
  }
}

void Executor::run(std::string_view program, BatchFill fill,
                   MicroBatchPlace place,
                   const std::function<void(const Instruction &)> &pause) {
  const std::string &name = findNamed(plan.programs, program)->name;
  Range whole(*backend, name);
  std::optional<Range> layer;
  const std::vector<Step> &steps = programs.at(program);
  bool queuesOneByOne =
      trace || isProfiling || std::ranges::any_of(steps, [&](const Step &step) {
        return step.skipsRows(fill);
      });
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step &step = steps[index];
    const Instruction &instruction = *step.instruction;
    if (step.followsPause && pause) {
      backend->catchUp();
      pause(instruction);
    }
    if (fill.targets < instruction.min_targets ||
        !place.isAmong(step.microBatches)) {
      if (step.sum && place.isFirst)
        step.clearSum();
      continue;
    }
    if (step.label.empty()) {
      step.forms.find({})();
      continue;
    }
    Forms::Choice form{place.isFirst, place.isBesideCollective(instruction)};
    if (step.combined && !queuesOneByOne) {
      layer.emplace(*backend, step.combined->name);
      step.combined->forms.find(form)();
      index += step.combined->length - 1;
      continue;
    }
    if (!layer || layer->name != instruction.location)
      layer.emplace(*backend, instruction.location);
    queue(step, name, fill, form);
  }
}

/// They came from the start of the update, so they may run after the whole
/// program. Their events are those of the micro-batch, so the host waits
/// wherever the stream changes.
void Executor::runLastCollectives(std::string_view program) {
  std::optional<Stream> stream;
  for (const Step &step : programs.at(program)) {
    if (step.microBatches != schema::MicroBatches::Last)
      continue;
    if (std::exchange(stream, step.instruction->stream) !=
        step.instruction->stream)
      backend->synchronize();
    step.forms.find({})();
  }
  backend->synchronize();
}

void Executor::scaleSums(double factor) {
  auto scale = [&](const Tensor &sum) {
    backend->prepare(
        kernels::Scale<Tensor>{.x = sum, .y = sum, .factor = factor},
        Stream::Compute)();
  };
  for (const Step &step : programs.at(programs::beginStep)) {
    const Launch *launch = step.instruction->action.AsLaunch();
    if (!launch)
      continue;
    auto zero = matchLaunch<kernels::Zero>(*launch);
    if (!zero || zero->to->dtype != DType::F32)
      throw failure("the plan's {} does more than clear sums in f32",
                    programs::beginStep);
    scale(resolve(*zero->to));
  }
  for (const Step &step : programs.at(programs::microBatch))
    if (step.sum)
      scale(step.sum);
}

void Executor::queue(const Step &step, std::string_view program, BatchFill fill,
                     Forms::Choice form) {
  Stopwatch stopwatch;
  if (trace)
    backend->stamp(step.instruction->stream);
  const std::optional<RowParts> &parts =
      form.startsSums && step.sum ? step.startingParts : step.parts;
  if (parts && step.skipsRows(fill))
    parts->queue(fill);
  else
    step.forms.find(form)();
  if (trace) {
    backend->stamp(step.instruction->stream);
    trace->push_back({step.label, program, step.instruction});
  }
  if (!isProfiling)
    return;
  backend->synchronize();
  Cost &cost = costs[step.label];
  ++cost.calls;
  cost.seconds += stopwatch.seconds();
}

std::vector<Executor::Span> Executor::finishTrace() {
  backend->synchronize();
  std::vector<Span> spans =
      std::exchange(trace, std::nullopt).value_or(std::vector<Span>());
  std::vector<double> stamps = backend->takeStamps();
  for (size_t index = 0; index < spans.size(); ++index) {
    spans[index].start = stamps[2 * index];
    spans[index].end = stamps[2 * index + 1];
  }
  return spans;
}

std::byte *Executor::awaitHost(const View &view) {
  backend->synchronize();
  return host + mesh.offsetOf(view, rank);
}

void Executor::write(const View &view, std::span<const std::byte> bytes) {
  if (view.on_host)
    std::ranges::copy(bytes, awaitHost(view));
  else
    backend->upload(arena + mesh.offsetOf(view, rank), bytes, Stream::Compute);
}

// These two use the two events that are numbered after the plan's own.
void Executor::releaseBatch() {
  backend->record(plan.event_count, Stream::Compute);
}

void Executor::writeBatch(const View &view, std::span<const std::byte> bytes) {
  backend->wait(plan.event_count, Stream::Copy);
  backend->upload(arena + mesh.offsetOf(view, rank), bytes, Stream::Copy);
  backend->record(plan.event_count + 1, Stream::Copy);
  backend->wait(plan.event_count + 1, Stream::Compute);
}

void Executor::read(const View &view, std::span<float> values) {
  if (view.on_host) {
    std::memcpy(values.data(), awaitHost(view), values.size_bytes());
    return;
  }
  backend->download(std::as_writable_bytes(values),
                    arena + mesh.offsetOf(view, rank), Stream::Compute);
  backend->synchronize();
}

float Executor::readScalar(std::string_view program, std::string_view name) {
  float value = 0;
  read(*findOutput(program, name)->view, {&value, 1});
  return value;
}

const Shard *Executor::findOutput(std::string_view program,
                                  std::string_view name) const {
  const Output *output =
      findNamed(findNamed(plan.programs, program)->outputs, name);
  return output ? output->shard.get() : nullptr;
}

} // namespace sprun
