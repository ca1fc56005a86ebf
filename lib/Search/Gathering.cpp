#include "Gathering.h"

#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/ParameterLayers.h"

#include <numeric>

using namespace mlir;

namespace spcc {
namespace {

/// For each count of layers from 0, the bytes that keeping so many adds.
std::vector<int64_t> listKeptBytes(ModuleOp partitioned) {
  graph::ProgramOp program = *partitioned.getOps<graph::ProgramOp>().begin();
  graph::MeshAttr mesh = graph::getMesh(program);
  graph::ParameterLayers layers(program);
  std::vector<int64_t> bytes(layers.count() + 1);
  DenseSet<std::pair<Attribute, int>> seen;
  for (auto gather : graph::listOps<graph::ReshardOp>(program)) {
    auto shard = gather.getInput().getDefiningOp<graph::ParameterOp>();
    if (!shard || !shard.getMembers() ||
        !seen.insert({shard.getCheckpoint().getKey(), shard.getFrozen()})
             .second)
      continue;
    // A trained shard in f32 stays, as the master weights.
    bool stays = !shard.getFrozen() && shard.getType().getElementType().isF32();
    bytes[layers.of(shard) + 1] +=
        getLocalBytes(graph::tensorType(gather), mesh) -
        (stays ? 0 : getLocalBytes(shard.getType(), mesh));
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

Outcome compileWhole(ModuleOp graph, const PipelineOptions &options,
                     const Request &request) {
  Outcome outcome;
  outcome.module = runStages(graph, options, request.hardware,
                             getStageNames().back(), /*verifies=*/false);
  if (outcome.module)
    outcome.fitting = assess(*outcome.module, options, request);
  return outcome;
}

/// Each compilation corrects the estimate of the bytes. The result is empty if
/// no count that fits could save `leastSaving` seconds.
Outcome compileMostKept(ModuleOp graph, const Trial &base, double leastSaving,
                        const Request &request) {
  PipelineOptions options = base.options;
  options.overlap = chooseOverlap(options, request);
  OwningOpRef<ModuleOp> partitioned = runStages(
      graph, options, request.hardware, "partition", /*verifies=*/false);
  std::vector<int64_t> bytes = listKeptBytes(*partitioned);
  int64_t all = std::ssize(bytes) - 1, most = all;
  Outcome best;
  for (int64_t fitting = 0, room = request.budget - base.bytes;;) {
    int64_t count = llvm::upper_bound(bytes, room) - bytes.begin() - 1;
    // A kept layer also spares a buffer, so one more may fit than it seems.
    if (fitting > 0)
      count = std::max(count, fitting + 1);
    count = std::min(count, most);
    if (count <= fitting)
      return best;
    double saved = base.gatherSeconds * static_cast<double>(bytes[count]) /
                   static_cast<double>(bytes[all]);
    // Keeping all is stage 2, which an open search tries by itself.
    if (saved <= leastSaving || (request.isZeroOpen && count == all))
      return best;
    options.keptGathered = count;
    Outcome outcome = compileWhole(graph, options, request);
    if (!outcome.fitting)
      return best;
    int64_t spare = request.budget - outcome.fitting->bytes;
    room = bytes[count] + spare;
    if (spare < 0) {
      most = count - 1;
    } else {
      fitting = count;
      best = std::move(outcome);
    }
  }
}

} // namespace

bool mayKeepGathered(const PipelineOptions &options, const Request &request) {
  return request.isKeptGatheredOpen && options.zero == 3;
}

bool regathersWeights(plan::InstructionOpInterface op) {
  auto gather = dyn_cast<plan::CollectiveOp>(*op);
  if (!gather || gather.getKind() != plan::CollectiveKind::AllGather)
    return false;
  plan::BufferOp from = plan::getViewOp(gather.getSend()).getBufferOp();
  return from.getKind() == plan::BufferKind::Parameters &&
         !plan::getViewOp(gather.getReceive()).getBufferOp().lasts();
}

double findCeilingWithKept(const Trial &trial, const Request &request) {
  const Prediction &step = trial.step;
  if (!mayKeepGathered(trial.options, request))
    return step.tokensPerSecond;
  return trial.gatherSeconds < step.seconds
             ? step.tokensPerSecond / (1 - trial.gatherSeconds / step.seconds)
             : INFINITY;
}

void keepGathered(ModuleOp graph, const Request &request, double fastest,
                  Outcome &outcome) {
  const Trial &base = *outcome.fitting;
  double toBeat =
      std::max(base.step.tokensPerSecond / nearTie, fastest * nearTie);
  if (findCeilingWithKept(base, request) <= toBeat)
    return;
  Outcome kept = compileMostKept(
      graph, base, base.step.seconds * (1 - base.step.tokensPerSecond / toBeat),
      request);
  if (!kept.fitting)
    return;
  if (PipelineOptions options = kept.fitting->options;
      std::exchange(options.overlap, 0) > 0) {
    Outcome plain = compileWhole(graph, options, request);
    if (plain.fitting) {
      kept.fitting->withoutOverlap = plain.fitting->step;
      if (!request.overlap && plain.fitting->bytes <= request.budget &&
          plain.fitting->step.seconds <= kept.fitting->step.seconds)
        kept = std::move(plain);
    }
  }
  if (kept.fitting->step.tokensPerSecond <= toBeat)
    return;
  outcome.fitting = std::move(kept.fitting);
  outcome.module = std::move(kept.module);
}

} // namespace spcc
