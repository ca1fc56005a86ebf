#include "spcc/Pipeline/Pipeline.h"

#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

#include <numeric>
#include <span>

using namespace mlir;

namespace spcc {
namespace {

/// What a stage is built from, and into.
struct StageContext {
  template <typename... Passes>
  void add(Passes... list) const {
    (passes.addPass(std::move(list)), ...);
  }

  OpPassManager &passes;
  const PipelineOptions &options;
  const Hardware &hardware;
};

/// The factor of dp that crosses nodes, if ZeRO is to leave it alone.
int64_t countNodes(const PipelineOptions &options) {
  const graph::SpecialisePassOptions &job = options.job;
  if (options.zero == 0 || options.zeroNodeSize == 0)
    return 1;
  return job.dp /
         std::gcd(job.dp, std::max<int64_t>(
                              options.zeroNodeSize / (job.sp * job.tp), 1));
}

/// Layers are needed only by the ways of saving memory.
bool needsLayers(const PipelineOptions &options) {
  return options.zero > 0 || options.recompute.what != "none" ||
         options.recompute.offload || options.getMlpTile() > 0 ||
         options.quantisesBase;
}

void addSpecialise(const StageContext &stage) {
  const PipelineOptions &options = stage.options;
  graph::SpecialisePassOptions job = options.job;
  job.nodes = countNodes(options);
  stage.add(
      graph::createCheckForwardPass({options.task}),
      graph::createAddAdaptersPass(options.adapters),
      graph::createSpecialisePass(job), graph::createCheckMeshPass({job.ep}),
      graph::createPrepareRoutingPass(), graph::createLowerAttentionPass(),
      graph::createDealRecurrentHeadsPass(), createCSEPass());
}

void addAnnotate(const StageContext &stage) {
  // On the heads tp must be the slower axis, so it goes before Ulysses.
  stage.add(graph::createDataParallelPass(),
            graph::createExpertParallelPass({stage.options.job.ep}),
            graph::createTensorParallelPass(), graph::createUlyssesPass());
}

void addPropagate(const StageContext &stage) {
  stage.add(graph::createPropagatePass());
  if (stage.options.usesFp8)
    stage.add(graph::createMarkFp8Pass());
  stage.add(graph::createMergeLinearsPass());
}

void addPartition(const StageContext &stage) {
  const PipelineOptions &options = stage.options;
  if (!needsLayers(options))
    return;
  stage.add(graph::createMarkLayersPass());
  if (options.quantisesBase)
    stage.add(graph::createQuantisePass(
        {.shards = options.zero == 3, .keptGathered = options.keptGathered}));
  stage.add(graph::createZeroPass({options.zero, options.keptGathered}));
}

void addDifferentiate(const StageContext &stage) {
  stage.add(graph::createDifferentiatePass());
  if (llvm::is_contained({"lm", "rl", "distill"}, stage.options.task))
    stage.add(graph::createScoreTokensPass(stage.options.tokenScores));
  if (stage.options.offloadsOptimizer)
    stage.add(graph::createOffloadOptimizerPass());
}

void addRecompute(const StageContext &stage) {
  graph::RecomputePassOptions recompute = stage.options.recompute;
  recompute.mlp = stage.options.getMlpTile() > 0;
  if (needsLayers(stage.options))
    stage.add(graph::createRecomputePass(recompute),
              graph::createPrefetchPass());
}

void addCollectives(const StageContext &stage) {
  stage.add(graph::createInlineLayersPass(),
            graph::createInsertCollectivesPass(),
            graph::createCombineAllToAllsPass());
}

void addFuse(const StageContext &stage) {
  stage.add(graph::createFuseResidualsPass(), graph::createFuseHeadsPass(),
            graph::createFuseRopePass(), graph::createFuseRoundingPass(),
            graph::createTileMlpPass({stage.options.getMlpTile()}));
  if (stage.options.usesFp8)
    stage.add(graph::createUseFp8Pass());
}

void addLocalise(const StageContext &stage) {
  if (int64_t chunks = stage.options.overlap; chunks > 1)
    stage.add(graph::createInterleaveTokensPass({chunks}),
              graph::createChunkAllToAllsPass({chunks}));
  BufferizePassOptions lowering = stage.options.lowering;
  lowering.expertTile = stage.options.getExpertTile();
  lowering.gathersAhead = stage.options.overlap > 0;
  stage.add(graph::createFuseMapsPass(), createBufferizePass(lowering),
            plan::createUnrollTilesPass(), plan::createStartSumsPass());
}

void addOverlap(const StageContext &stage) {
  if (stage.options.overlap > 0)
    stage.add(plan::createSplitMatmulsPass());
  // The GEMMs now have the shapes that were timed.
  if (stage.hardware.target == stage.options.lowering.target)
    stage.add(plan::createApplyWinnersPass(stage.hardware));
  // Launches are delayed before the update's collectives move in. Those run in
  // only one micro-batch of a step, and should not decide the order of all.
  if (stage.options.overlap > 0)
    stage.add(
        plan::createFillWaitsPass(stage.hardware, /*keepsLaunches=*/false),
        plan::createSpreadUpdatePass());
  if (stage.options.sendsBf16Gradients)
    stage.add(plan::createNarrowGradientsPass(stage.hardware));
  if (stage.options.overlap > 0)
    stage.add(
        plan::createFillWaitsPass(stage.hardware, /*keepsLaunches=*/true));
}

void addSchedule(const StageContext &stage) {
  stage.add(plan::createSchedulePass({stage.hardware.devicesPerNode}));
}

void addAllocate(const StageContext &stage) {
  stage.add(plan::createMergeUpdatePass(), plan::createAllocatePass());
}

struct Stage {
  StringLiteral name;
  void (*add)(const StageContext &);
};

constexpr Stage stages[] = {{"graph", [](const StageContext &) {}},
                            {"specialise", addSpecialise},
                            {"annotate", addAnnotate},
                            {"propagate", addPropagate},
                            {"partition", addPartition},
                            {"differentiate", addDifferentiate},
                            {"recompute", addRecompute},
                            {"collectives", addCollectives},
                            {"fuse", addFuse},
                            {"localise", addLocalise},
                            {"overlap", addOverlap},
                            {"schedule", addSchedule},
                            {"allocate", addAllocate}};

} // namespace

int64_t widenTile(int64_t tile, int64_t tokens) {
  return std::max(tile, llvm::divideCeilSigned(tokens, plan::maxTiles));
}

int64_t PipelineOptions::getMlpTile() const {
  constexpr int64_t usual = 16384;
  int64_t tile =
      mlpTile.value_or(recompute.what == "layer" && getMlpTokens() > 2 * usual
                           ? widenTile(usual, getMlpTokens())
                           : 0);
  return tile < getMlpTokens() ? tile : 0;
}

int64_t PipelineOptions::getExpertTile() const {
  // Each tile adds to the plan, and passes over all the experts' weights.
  constexpr int64_t usualTiles = 8, least = 8192, most = 32768;
  if (lowering.expertTile > 0)
    return lowering.expertTile;
  int64_t tile = std::clamp(getMlpTokens() * job.ep / usualTiles, least, most);
  return job.ep * widenTile(tile / job.ep, getMlpTokens());
}

SmallVector<StringRef> getStageNames() {
  return llvm::map_to_vector(
      stages, [](const Stage &stage) -> StringRef { return stage.name; });
}

void buildStage(OpPassManager &passes, const PipelineOptions &options,
                const Hardware &hardware, StringRef name) {
  for (const Stage &stage : stages)
    if (stage.name == name)
      stage.add({passes, options, hardware});
}

LogicalResult applyStages(ModuleOp module, const PipelineOptions &options,
                          const Hardware &hardware, StringRef first,
                          StringRef last, bool verifies) {
  auto find = [](StringRef name) {
    return std::ranges::find(stages, name, [](const Stage &stage) -> StringRef {
      return stage.name;
    });
  };
  for (const Stage &stage : std::span(find(first), find(last) + 1)) {
    PassManager passes(module.getContext());
    // Verifying after every pass, as spcc-opt does, would take most of the
    // time.
    passes.enableVerifier(false);
    stage.add({passes, options, hardware});
    if (!passes.empty() &&
        (failed(passes.run(module)) || (verifies && failed(verify(module)))))
      return failure();
  }
  return success();
}

OwningOpRef<ModuleOp> runStages(ModuleOp graph, const PipelineOptions &options,
                                const Hardware &hardware, StringRef lastStage,
                                bool verifies) {
  OwningOpRef<ModuleOp> module = graph.clone();
  if (failed(applyStages(*module, options, hardware, stages[0].name, lastStage,
                         verifies)))
    return nullptr;
  return module;
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<graph::GraphDialect, plan::PlanDialect>();
}

} // namespace spcc
