#include "Bounds.h"

#include "Gathering.h"
#include "plan/Candidates.h"
#include "plan/Fusions.h"
#include "schema/kernels/AnyKernel.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Plan/IR/StepWork.h"

using namespace mlir;

namespace spcc {
namespace {

/// The most bytes of activations that are live before a GEMM or an attention.
/// Between other ops, fusion may yet leave a value unstored.
int64_t findActivationPeak(graph::ProgramOp program, graph::MeshAttr mesh) {
  ArrayRef<int64_t> batch;
  for (auto input : program.getOps<graph::InputOp>())
    if (input.getRole() == graph::InputRole::Tokens)
      batch = input.getType().getShape();
  auto bytesOf = [&](Value value) -> int64_t {
    RankedTensorType type = graph::tensorType(value);
    bool isActivation =
        type.getRank() > graph::tokenDims &&
        type.getShape().take_front(graph::tokenDims) == batch &&
        !isa<graph::ReadOp, graph::UnpackOp, graph::InputOp, graph::OffloadOp>(
            value.getDefiningOp());
    return isActivation ? getLocalBytes(type, mesh) : 0;
  };

  DenseSet<Value> seen;
  int64_t live = 0, peak = 0;
  for (Operation &op : llvm::reverse(*program.getBody())) {
    for (Value result : op.getResults())
      live -= seen.contains(result) ? bytesOf(result) : 0;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (operand.getParentBlock() == program.getBody() &&
            seen.insert(operand).second)
          live += bytesOf(operand);
    });
    if (op.hasTrait<graph::Projection>() ||
        isa<graph::SequenceMixingOpInterface>(op))
      peak = std::max(peak, live);
  }
  return peak;
}

/// Whether a lower stage of ZeRO spends at least as long on this instruction.
bool isInLowerStages(plan::InstructionOpInterface op) {
  if (auto collective = dyn_cast<plan::CollectiveOp>(*op);
      collective && collective.getKind() == plan::CollectiveKind::AllToAll)
    return !op->getDiscardableAttr(plan::sendsGradients);
  return llvm::any_of(op->getOperands(), [](Value view) {
    plan::BufferKind kind = plan::getViewOp(view).getBufferOp().getKind();
    return kind == plan::BufferKind::Activations ||
           kind == plan::BufferKind::Experts ||
           kind == plan::BufferKind::Optimizer;
  });
}

/// Overlap and tiles change the GEMMs' shapes, and so which of them the winners
/// fuse. On this hardware, no choice of fusions could be faster than another.
Hardware assumeBestFusions(Hardware hardware) {
  using namespace sprun::kernels;
  if (llvm::none_of(hardware.winners, [](const auto &entry) {
        return entry.second > 0 &&
               sprun::isFusedKernel(sprun::kernelOfKey(entry.first));
      }))
    return hardware;
  const std::string_view gemms[] = {Matmul<int>::name, MatmulSwiGlu<int>::name,
                                    MatmulSwiGluGrad<int>::name};
  double best = 0;
  for (std::string_view name : gemms)
    best = std::max(best, hardware.getRate(name, Matmul<int>::name));
  for (std::string_view name : gemms)
    hardware.rates[std::string(name)] = best;
  for (std::string_view name : {SwiGlu<int>::name, SwiGluGrad<int>::name})
    hardware.rates[std::string(name)] = INFINITY;
  hardware.latencies["launch"] = 0;
  return hardware;
}

/// The seconds for which each stream is busy in a step.
struct Load {
  void add(plan::Stream stream, double seconds) {
    busy[llvm::to_underlying(stream)] += seconds;
  }

  double getLeastSeconds(bool overlapsStreams) const {
    auto [compute, communication, copy, network] = busy;
    if (!overlapsStreams)
      return compute + communication + copy + network;
    // Beside a collective, the compute stream either waits or is slowed.
    double lost = std::max(communication, network) * sharingSlowdown /
                  (1 + sharingSlowdown);
    return std::max({compute + lost, communication, copy, network});
  }

  std::array<double, plan::getMaxEnumValForStream() + 1> busy{};
};

} // namespace

int64_t getLocalBytes(RankedTensorType type, graph::MeshAttr mesh) {
  return ShapedType::getNumElements(graph::getLocalShape(type, mesh)) *
         type.getElementTypeBitWidth() / 8;
}

MemoryFloor::MemoryFloor(ModuleOp graph) {
  graph::MeshAttr mesh = graph::getMesh(graph);
  for (auto variable : graph.getOps<graph::VariableOp>())
    if (!variable.getOnHost())
      state += getLocalBytes(variable.getType(), mesh);
  auto program =
      graph.lookupSymbol<graph::ProgramOp>(sprun::programs::microBatch);
  // A tenth is left out, for values that become views of one buffer.
  activations = findActivationPeak(program, mesh) / 10 * 9;
  for (auto mixer : program.getOps<graph::SequenceMixingOpInterface>()) {
    int64_t bytes = 0;
    for (Value result : mixer->getResults())
      bytes += getLocalBytes(graph::tensorType(result), mesh);
    attention = std::max(attention, bytes);
  }
}

SpeedCeiling::SpeedCeiling(ModuleOp module, const PipelineOptions &options,
                           const Request &request) {
  using namespace sprun::programs;
  int64_t rows = request.countRows(options);
  auto microBatches = static_cast<double>(request.countMicroBatches(options));
  Hardware hardware = assumeBestFusions(request.hardware);
  CostModel costs(module, hardware);
  Load own, shared;
  for (std::string_view name : {beginStep, microBatch, update}) {
    for (auto op : plan::findProgram(module, name)
                       .getOps<plan::InstructionOpInterface>()) {
      bool repeats = name == microBatch &&
                     getMicroBatches(op) == plan::MicroBatches::Every;
      double seconds = costs.secondsOf(op) * (repeats ? microBatches : 1);
      if (!mayKeepGathered(options, request) || !regathersWeights(op))
        own.add(op.getStream(), seconds);
      if (isInLowerStages(op))
        shared.add(op.getStream(), seconds);
    }
  }
  auto tokens = static_cast<double>(rows * options.job.seqLen);
  bool overlaps = traitsOf(options.getTarget()).overlapsStreams;
  ownStage = tokens / own.getLeastSeconds(overlaps);
  lowerStages = tokens / shared.getLeastSeconds(overlaps);
}

} // namespace spcc
