#include "spcc/Search/Search.h"

#include "spcc/Cost/Reserve.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Plan/Transforms/Liveness.h"

#include "mlir/IR/Threading.h"

#include <fmt/format.h>

using namespace mlir;

namespace spcc {
namespace {

/// So many meshes are tried with every ZeRO stage and recomputation.
constexpr size_t finalists = 4;

bool isFaster(const Trial &a, const Trial &b) {
  return a.step.tokensPerSecond > b.step.tokensPerSecond;
}

PipelineOptions recomputing(PipelineOptions options, const char *what,
                            int64_t keptAttention = 0) {
  options.recompute.what = what;
  options.recompute.keptAttention = keptAttention;
  return options;
}

/// Hides diagnostics: a candidate that does not compile is just left out.
class Silence : ScopedDiagnosticHandler {
public:
  explicit Silence(MLIRContext *context)
      : ScopedDiagnosticHandler(context, [](Diagnostic &) {}) {}
};

sprun::TargetTraits getTraits(const PipelineOptions &options) {
  return traitsOf(*sprun::findTarget(options.lowering.target));
}

/// The layers that have a backward pass. A frozen reference's have none.
int64_t countTrainedLayers(ModuleOp graph) {
  DenseSet<Value> trained;
  int64_t layers = 0;
  graph.walk([&](Operation *op) {
    auto parameter = dyn_cast<graph::ParameterOp>(op);
    bool isTrained = parameter
                         ? !parameter.getFrozen()
                         : llvm::any_of(op->getOperands(), [&](Value operand) {
                             return trained.contains(operand);
                           });
    if (isTrained)
      trained.insert_range(op->getResults());
    layers += isTrained && isa<graph::SequenceMixingOpInterface>(op);
  });
  return layers;
}

} // namespace

Trial assess(ModuleOp module, const PipelineOptions &options,
             const Request &request) {
  int64_t reserve =
      getReserveBytes(module, *sprun::findTarget(options.lowering.target));
  return {options, plan::getArenaBytes(module) + reserve, reserve,
          CostModel(module, request.hardware).predictStep(request.globalBatch)};
}

std::string formatChoices(const PipelineOptions &options) {
  std::string text = fmt::format(
      "--mesh dp={},sp={},tp={} --zero {} --recompute {}", options.job.dp,
      options.job.sp, options.job.tp, options.zero, options.recompute.what);
  if (options.recompute.keptAttention > 0)
    text +=
        fmt::format(" --keep-attention {}", options.recompute.keptAttention);
  if (options.getMlpTile() > 0)
    text += fmt::format(" --mlp-tile {}", options.getMlpTile());
  return text + (options.recompute.offload ? " --offload" : "");
}

std::optional<Trial> Search::attempt(const PipelineOptions &options,
                                     OwningOpRef<ModuleOp> *compiled) const {
  // Only a module that is kept can become the plan, and needs verifying.
  OwningOpRef<ModuleOp> module =
      runStages(graph, options, request.hardware, getStageNames().back(),
                /*verifies=*/compiled != nullptr);
  if (!module)
    return std::nullopt;
  Trial trial = assess(*module, options, request);
  if (compiled)
    *compiled = std::move(module);
  return trial;
}

std::optional<Trial> Search::attemptLeanest(PipelineOptions options,
                                            bool mayRecompute) const {
  if (!mayRecompute)
    return attempt(options);
  options = recomputing(options, "layer");
  std::optional<Trial> trial = attempt(options);
  if (!trial || fits(trial) || options.mlpTile)
    return trial;
  options.mlpTile = std::clamp<int64_t>(options.getMlpTokens() / 8, 64, 4096);
  std::optional<Trial> tiled = attempt(options);
  return tiled && tiled->bytes < trial->bytes ? tiled : trial;
}

/// Finds the most layers that can keep attention's output. Memory is nearly
/// linear in their count, so interpolation takes few compilations.
Trial Search::keepMostAttention(Trial fitting, const Trial &tooLarge) const {
  Trial above = tooLarge;
  while (true) {
    int64_t low = fitting.options.recompute.keptAttention,
            high = above.options.recompute.keptAttention;
    if (high - low <= 1)
      return fitting;
    int64_t guess = low + (request.budget - fitting.bytes) * (high - low) /
                              (above.bytes - fitting.bytes);
    std::optional<Trial> trial = attempt(recomputing(
        fitting.options, "layer", std::clamp(guess, low + 1, high - 1)));
    if (!trial)
      return fitting;
    (fits(trial) ? fitting : above) = *trial;
  }
}

std::optional<Trial> Search::fit(const PipelineOptions &options) const {
  if (!request.isRecomputeOpen)
    return attempt(options);
  std::optional<Trial> plain = attempt(recomputing(options, "none"));
  if (!plain || fits(plain))
    return plain;
  std::optional<Trial> lean = attemptLeanest(options, /*mayRecompute=*/true);
  if (!fits(lean))
    return lean;
  std::optional<Trial> attentive =
      attempt(recomputing(lean->options, "layer", countTrainedLayers(graph)));
  if (attentive && !fits(attentive))
    return keepMostAttention(*lean, *attentive);
  std::optional<Trial> cheap = attempt(recomputing(options, "cheap"));
  return fits(cheap) ? cheap : attentive;
}

/// tp stays within a node, where it can, and sp stops where most ranks would
/// have no head. The compiler itself refuses what does not divide.
std::vector<PipelineOptions> Search::listMeshes() const {
  int64_t heads = 1, devices = request.devices;
  ModuleOp(graph).walk([&](graph::SequenceMixingOpInterface op) {
    heads = std::max(heads, op.getHeadCount());
  });
  std::vector<PipelineOptions> meshes;
  for (int64_t tp = 1;
       tp <=
       std::min(devices, std::max<int64_t>(request.hardware.devicesPerNode, 8));
       ++tp) {
    for (int64_t sp = 1; sp * tp <= std::min(devices, 2 * heads); ++sp) {
      PipelineOptions options = request.options;
      options.job.dp = devices / (sp * tp);
      options.job.sp = sp;
      options.job.tp = tp;
      if (devices % (sp * tp) == 0 &&
          request.globalBatch % (options.job.dp * options.job.microBatch) == 0)
        meshes.push_back(options);
    }
  }
  return meshes;
}

Trial Search::relax(const Trial &lean) const {
  Trial best = lean;
  PipelineOptions options = lean.options;
  options.mlpTile = request.options.mlpTile;
  // Each stage needs more than the one above it, and the lower wins a tie.
  for (; options.zero >= (request.isZeroOpen ? 0 : lean.options.zero);
       --options.zero) {
    std::optional<Trial> trial = fit(options);
    if (!fits(trial))
      break;
    if (!isFaster(best, *trial))
      best = *trial;
  }
  return best;
}

std::vector<Trial> Search::searchMeshes() const {
  MLIRContext *context = ModuleOp(graph).getContext();
  Silence silence(context);
  context->enableMultithreading();
  std::vector<PipelineOptions> meshes = listMeshes();
  std::vector<std::optional<Trial>> tried(meshes.size());
  auto tryAll = [&](bool offloads) {
    parallelFor(context, 0, meshes.size(), [&](size_t index) {
      PipelineOptions options = meshes[index];
      options.recompute.offload |= offloads;
      if (request.isZeroOpen)
        options.zero = options.job.dp * options.job.sp > 1 ? 3 : 0;
      tried[index] = attemptLeanest(options, request.isRecomputeOpen);
    });
  };
  auto doesFit = [&](const std::optional<Trial> &trial) { return fits(trial); };
  tryAll(/*offloads=*/false);
  if (request.isOffloadOpen && llvm::none_of(tried, doesFit))
    tryAll(/*offloads=*/true);

  bool anyFits = llvm::any_of(tried, doesFit);
  std::vector<Trial> trials;
  for (const std::optional<Trial> &trial : tried)
    if (trial && fits(trial) == anyFits)
      trials.push_back(*trial);
  if (!anyFits && !trials.empty())
    return {addOverlap(*std::ranges::min_element(trials, {}, &Trial::bytes))};
  llvm::stable_sort(trials, isFaster);
  trials.resize(std::min(trials.size(), finalists));
  parallelFor(context, 0, trials.size(), [&](size_t index) {
    trials[index] = addOverlap(relax(trials[index]));
  });
  llvm::stable_sort(trials, isFaster);
  // An overlap that was insisted on may have taken one over the budget.
  std::ranges::stable_partition(trials, doesFit);
  return trials;
}

Trial Search::addOverlap(const Trial &trial,
                         OwningOpRef<ModuleOp> *compiled) const {
  // Smaller GEMMs would leave a GPU's multiprocessors idle.
  constexpr int64_t leastTokens = 4096, mostChunks = 4;
  PipelineOptions options = trial.options;
  const graph::SpecialisePassOptions &job = options.job;
  bool mayGain =
      getTraits(options).overlapsStreams && job.dp * job.sp * job.tp > 1;
  options.overlap = request.overlap.value_or(
      mayGain ? std::clamp<int64_t>(options.getMlpTokens() / leastTokens, 1,
                                    mostChunks)
              : 0);
  if (options.overlap == 0)
    return trial;
  Silence silence(ModuleOp(graph).getContext());
  std::optional<Trial> before =
      trial.bytes > 0 ? trial : attempt(trial.options);
  std::optional<Trial> after = attempt(options, compiled);
  if (!before || !after)
    return {options};
  after->withoutOverlap = before->step;
  if (request.overlap || (fits(after) && isFaster(*after, *before)))
    return *after;
  if (compiled)
    *compiled = nullptr;
  return *before;
}

std::optional<Trial> Search::findNearest(const PipelineOptions &given) const {
  Silence silence(ModuleOp(graph).getContext());
  PipelineOptions options = given;
  options.overlap = request.overlap.value_or(0);
  std::vector<PipelineOptions> steps = {options};
  while (options.zero < 3 && options.job.dp * options.job.sp > 1) {
    ++options.zero;
    steps.push_back(options);
  }
  // On the CPU, the host's memory is the device's.
  if (getTraits(options).isGpu && !options.recompute.offload)
    steps.emplace_back(options).recompute.offload = true;
  options.zero = 3;
  for (int doubling = 0; doubling < 6; ++doubling) {
    (options.job.seqLen % (2 * options.job.sp * options.job.tp) == 0
         ? options.job.sp
         : options.job.dp) *= 2;
    steps.push_back(options);
  }
  for (const PipelineOptions &step : steps)
    if (std::optional<Trial> trial =
            attemptLeanest(step, /*mayRecompute=*/true);
        fits(trial))
      return trial;
  return std::nullopt;
}

} // namespace spcc
