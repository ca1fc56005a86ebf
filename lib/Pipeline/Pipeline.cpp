#include "spcc/Pipeline/Pipeline.h"

#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

#include <numeric>

using namespace mlir;

namespace spcc {
namespace {

struct Stage {
  StringRef name;
  SmallVector<std::function<std::unique_ptr<Pass>()>, 4> passes;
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

SmallVector<Stage, 0> getStages(PipelineOptions options) {
  using namespace graph;
  options.job.nodes = countNodes(options);
  int64_t tile = options.getMlpTile();
  options.recompute.mlp = tile > 0;
  Stage partition{"partition"}, recompute{"recompute"}, overlap{"overlap"};
  if (options.overlap > 0) {
    options.lowering.chunks = options.overlap;
    // Launches are ordered for the many passes that sum no gradients.
    overlap.passes = {
        plan::createSplitMatmulsPass,
        [] { return plan::createFillWaitsPass(); },
        plan::createSpreadUpdatePass,
        [] { return plan::createFillWaitsPass({.keepsLaunches = true}); }};
  }
  if (options.zero > 0 || options.recompute.what != "none" ||
      options.recompute.offload || tile > 0) {
    partition.passes = {createMarkLayersPass,
                        [=] { return createZeroPass({options.zero}); }};
    recompute.passes = {[=] { return createRecomputePass(options.recompute); },
                        createPrefetchPass};
  }
  return {
      {"graph", {}},
      {"specialise",
       {[=] { return createCheckForwardPass({options.task}); },
        [=] { return createAddAdaptersPass(options.adapters); },
        [=] { return createSpecialisePass(options.job); }, createCheckMeshPass,
        createLowerAttentionPass}},
      // On the heads tp must be the slower axis, so it goes first.
      {"annotate",
       {createDataParallelPass, createTensorParallelPass, createUlyssesPass}},
      {"propagate", {createPropagatePass, createMergeLinearsPass}},
      partition,
      {"differentiate", {createDifferentiatePass}},
      recompute,
      {"collectives",
       {createInsertCollectivesPass, createCombineAllToAllsPass}},
      {"fuse",
       {createFuseResidualsPass, [=] { return createTileMlpPass({tile}); }}},
      {"localise", {[=] { return createGraphToPlanPass(options.lowering); }}},
      overlap,
      {"schedule", {plan::createSchedulePass}},
      {"allocate", {plan::createAllocatePass}}};
}

} // namespace

int64_t PipelineOptions::getMlpTile() const {
  constexpr int64_t usual = 16384;
  int64_t tile = mlpTile.value_or(
      recompute.what == "layer" && getMlpTokens() > 2 * usual ? usual : 0);
  return tile < getMlpTokens() ? tile : 0;
}

SmallVector<StringRef> getStageNames() {
  return llvm::map_to_vector(getStages({}),
                             [](const Stage &stage) { return stage.name; });
}

void buildPipeline(OpPassManager &passes, const PipelineOptions &options,
                   StringRef lastStage) {
  for (const Stage &stage : getStages(options)) {
    for (const auto &create : stage.passes)
      passes.addPass(create());
    if (stage.name == lastStage)
      return;
  }
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<graph::GraphDialect, plan::PlanDialect>();
}

void registerPasses() {
  graph::registerGraphPasses();
  registerConversionPasses();
  plan::registerPlanPasses();
}

} // namespace spcc
