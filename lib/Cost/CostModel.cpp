#include "spcc/Cost/CostModel.h"

#include "plan/Work.h"
#include "schema/kernels/Experts.h"
#include "spcc/Dialect/Plan/IR/Schema.h"
#include "spcc/Dialect/Plan/IR/StepWork.h"

#include "llvm/ADT/TypeSwitch.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace spcc {

CostModel::CostModel(ModuleOp module, const Hardware &hardware)
    : module(module), mesh(graph::getMesh(module)), hardware(hardware),
      nodes(mesh, hardware.devicesPerNode),
      inputs(llvm::to_vector(module.getOps<plan::InputOp>())) {}

plan::InputOp CostModel::findInput(StringRef name) {
  auto *found = llvm::find_if(
      inputs, [&](plan::InputOp input) { return input.getName() == name; });
  return found == inputs.end() ? nullptr : *found;
}

double CostModel::getLongestLatency() const {
  return *llvm::max_element(llvm::make_second_range(hardware.latencies));
}

double CostModel::secondsOf(plan::InstructionOpInterface op) {
  auto [entry, isNew] = durations.try_emplace(op);
  if (isNew)
    entry->second =
        llvm::TypeSwitch<Operation *, double>(op)
            .Case(
                [&](plan::LaunchOp launch) { return secondsOfLaunch(launch); })
            .Case([&](plan::CollectiveOp collective) {
              return secondsOfCollective(collective);
            })
            .Case([&](plan::TransferOp transfer) {
              return static_cast<double>(
                         plan::getViewOp(transfer.getView()).getBytes()) /
                     hardware.rates.at("transfer");
            });
  return entry->second;
}

/// Documents are taken to be as long as the row and the model allow.
double CostModel::countVisiblePairs(plan::ViewOp mask) {
  ArrayRef<int64_t> shape = mask.getLayout().getShape();
  sprun::kernels::MaskOutline outline{shape.front(), shape.back()};
  if (plan::InputOp positions = findInput(sprun::inputs::positions))
    outline.longestDocument =
        static_cast<int64_t>(positions.getLimit().value_or(0));
  for (plan::InputOp input : inputs) {
    plan::ViewOp view = plan::getViewOp(input.getView());
    if (view.getBuffer() != mask.getBuffer() ||
        view.getOffset() != mask.getOffset())
      continue;
    outline.window = static_cast<int64_t>(input.getWindow().value_or(0));
    outline.isBidirectional = input.getBidirectional();
  }
  return estimateVisiblePairs(outline);
}

double CostModel::workOf(plan::LaunchOp op) {
  const sprun::kernels::KernelSpec &kernel = op.getDeclaration();
  SmallVector<sprun::kernels::NamedOperand, 16> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    MemRefType layout = plan::getViewOp(operand.get()).getLayout();
    operands.push_back(
        {op.getArgumentName(operand.getOperandNumber()),
         {layout.getShape(), plan::getElementBytes(layout.getElementType())}});
  }
  double pairs = kernel.maskOperand.empty()
                     ? 0
                     : countVisiblePairs(op.findArgument(kernel.maskOperand));
  SmallVector<sprun::kernels::NamedScalar> scalars;
  if (DictionaryAttr given = op.getScalarsAttr())
    for (NamedAttribute scalar : given)
      scalars.push_back(
          {scalar.getName().getValue(),
           cast<FloatAttr>(scalar.getValue()).getValueAsDouble()});
  return kernel.work(operands, pairs, scalars);
}

/// A grouped GEMM passes over all its experts' matrices, however few rows each
/// has. It reads and writes those that it adds to.
static double countExpertBytes(plan::LaunchOp op) {
  using namespace sprun::kernels;
  std::string_view name = op.getDeclaration().name;
  if (name == GroupedMatmul<int>::name)
    return static_cast<double>(op.findArgument("b").getBytes());
  if (name == GroupedWeightGrad<int>::name)
    return 2 * static_cast<double>(op.findArgument("c").getBytes());
  return 0;
}

std::string_view getFallbackRate(const sprun::kernels::KernelSpec &kernel) {
  return kernel.unit == sprun::kernels::WorkUnit::Bytes ? "other" : "matmul";
}

double CostModel::secondsOfLaunch(plan::LaunchOp op) {
  const sprun::kernels::KernelSpec &kernel = op.getDeclaration();
  return hardware.latencies.at("launch") +
         std::max(workOf(op) /
                      hardware.getRate(kernel.name, getFallbackRate(kernel)),
                  countExpertBytes(op) / hardware.rates.at("other"));
}

/// Each device has its own link to the network. A ring uses the links of all
/// the group's ranks in a node, and an all-to-all sends most of its bytes over
/// one.
double CostModel::secondsOfCollective(plan::CollectiveOp op) {
  int64_t groupSize = mesh.getSize(op.getAxes().getValue());
  auto ranks = static_cast<double>(groupSize);
  auto near = static_cast<double>(nodes.countNeighbours(op.getAxes()));
  auto bytes = static_cast<double>(
      sprun::sentBytes(toSchema(op.getKind()),
                       plan::getViewOp(op.getSend()).getBytes(), groupSize));
  double inside =
      bytes / hardware.getRate(stringifyCollectiveKind(op.getKind()), "node");
  if (near == ranks)
    return std::log2(ranks) * hardware.latencies.at("node") + inside;
  double network = hardware.rates.at("network");
  double outside = op.getKind() == plan::CollectiveKind::AllToAll
                       ? bytes * (ranks - near) / (ranks - 1) / network
                       : bytes / (near * network);
  return std::log2(ranks) * hardware.latencies.at("network") +
         std::max(inside, outside);
}

/// The intervals are in order, and do not overlap each other.
static double countOverlap(ArrayRef<Timeline::Interval> intervals,
                           Timeline::Interval span) {
  double seconds = 0;
  for (const auto *next = llvm::partition_point(
           intervals,
           [&](Timeline::Interval own) { return own.end <= span.start; });
       next != intervals.end() && next->start < span.end; ++next)
    seconds +=
        std::min(next->end, span.end) - std::max(next->start, span.start);
  return seconds;
}

Timeline CostModel::predict(StringRef program, sprun::MicroBatchPlace place) {
  bool overlaps = traitsOf(*sprun::findTarget(hardware.target)).overlapsStreams;
  std::array<double, plan::getMaxEnumValForStream() + 1> clocks{};
  auto clockOf = [&](plan::Stream stream) -> double & {
    return clocks[llvm::to_underlying(overlaps ? stream
                                               : plan::Stream::Compute)];
  };
  Timeline timeline;
  auto spend = [&](plan::Stream stream, double seconds) {
    double &clock = clockOf(stream);
    timeline.intervals.push_back({clock, clock + seconds});
    return clock += seconds;
  };
  DenseMap<Value, double> events;
  // When each stream of collectives is busy. It may also wait for the other.
  std::map<plan::Stream, std::vector<Timeline::Interval>> busy;
  // A kernel that fills the GPU takes turns with the collectives that are under
  // way, whatever their priority.
  auto share = [&](Operation *launch, double seconds) {
    double now = clockOf(plan::Stream::Compute), underWay = 0;
    for (const auto &[stream, intervals] : busy)
      underWay += countOverlap(intervals, {now, now + seconds});
    double most = seconds * sharingSlowdown;
    if (underWay > most)
      timeline.besideCollectives.push_back(launch);
    // Two at once hold twice the multiprocessors.
    return seconds + std::min(underWay, most) +
           std::max(underWay - seconds, 0.0) * sharingSlowdown;
  };
  double computing = 0, lastStart = 0;
  for (Operation &op : *plan::findProgram(module, program).getBody()) {
    if (isa<plan::ViewOp, plan::BufferOp>(op))
      continue;
    if (auto record = dyn_cast<plan::RecordOp>(op)) {
      events[record] = spend(record.getStream(), 0);
    } else if (auto wait = dyn_cast<plan::WaitOp>(op)) {
      double &clock = clockOf(wait.getStream());
      clock = std::max(clock, events.lookup(wait.getEvent()));
      spend(wait.getStream(), 0);
    } else if (auto work = dyn_cast<plan::InstructionOpInterface>(op)) {
      bool runs = place.isAmong(toSchema(getMicroBatches(work)));
      double seconds = runs ? secondsOf(work) : 0;
      if (runs && isa<plan::LaunchOp>(op))
        seconds = share(&op, seconds);
      // NCCL starts collectives in the program's order, on whichever streams.
      if (runs && isa<plan::CollectiveOp>(op)) {
        double &clock = clockOf(work.getStream());
        lastStart = clock = std::max(clock, lastStart);
        busy[work.getStream()].push_back({clock, clock + seconds});
      }
      spend(work.getStream(), seconds);
      computing += work.getStream() == plan::Stream::Compute ? seconds : 0;
    }
  }
  timeline.seconds = clockOf(plan::Stream::Compute);
  timeline.exposedSeconds = std::max(timeline.seconds - computing, 0.0);
  return timeline;
}

LaunchesBesideCollectives CostModel::findLaunchesBesideCollectives() {
  using sprun::schema::MicroBatches;
  constexpr std::pair<MicroBatches, sprun::MicroBatchPlace> places[] = {
      {MicroBatches::Every, {.isFirst = false, .isLast = false}},
      {MicroBatches::First, {.isLast = false}},
      {MicroBatches::Last, {.isFirst = false}}};
  LaunchesBesideCollectives launches;
  for (auto program : module.getOps<plan::ProgramOp>())
    for (auto [which, place] : places)
      for (Operation *op : predict(program.getName(), place).besideCollectives)
        if (!llvm::is_contained(launches[op], MicroBatches::Every))
          launches[op].push_back(which);
  return launches;
}

Prediction CostModel::predictStep(int64_t rows) {
  using namespace sprun::programs;
  ArrayRef<int64_t> batch =
      findInput(sprun::inputs::tokens).getGlobal().getShape();
  if (rows == 0)
    rows = batch[graph::rowDim];
  int64_t microBatches = llvm::divideCeilSigned(rows, batch[graph::rowDim]);
  Prediction step;
  auto add = [&](StringRef program, sprun::MicroBatchPlace place = {},
                 int64_t runs = 1) {
    Timeline timeline = predict(program, place);
    step.seconds += static_cast<double>(runs) * timeline.seconds;
    step.exposedSeconds += static_cast<double>(runs) * timeline.exposedSeconds;
  };
  add(beginStep);
  add(microBatch, {.isLast = microBatches == 1});
  if (microBatches > 1) {
    add(microBatch, {.isFirst = false, .isLast = false}, microBatches - 2);
    add(microBatch, {.isFirst = false});
  }
  add(update);
  step.tokensPerSecond =
      static_cast<double>(rows * batch[graph::sequenceDim]) / step.seconds;
  return step;
}

} // namespace spcc
