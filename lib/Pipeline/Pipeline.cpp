#include "spcc/Pipeline/Pipeline.h"

#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace spcc {
namespace {

struct Stage {
  StringRef name;
  SmallVector<std::function<std::unique_ptr<Pass>()>, 4> passes;
};

SmallVector<Stage, 0> getStages(const PipelineOptions &options) {
  using namespace graph;
  return {
      {"graph", {}},
      {"specialise",
       {[=] { return createAddAdaptersPass(options.adapters); },
        [=] { return createSpecialisePass(options.job); }, createCheckMeshPass,
        createLowerAttentionPass}},
      // On the heads tp must be the slower axis, so it goes first.
      {"annotate",
       {createDataParallelPass, createTensorParallelPass, createUlyssesPass}},
      {"propagate", {createPropagatePass, createMergeLinearsPass}},
      {"differentiate", {createDifferentiatePass}},
      {"collectives",
       {createInsertCollectivesPass, createCombineAllToAllsPass}},
      {"fuse", {createFuseResidualsPass}},
      {"localise", {[=] { return createGraphToPlanPass(options.lowering); }}},
      {"schedule", {plan::createSchedulePass}},
      {"allocate", {plan::createAllocatePass}}};
}

} // namespace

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
