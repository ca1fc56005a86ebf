// The passes and pipelines that spcc-opt offers.

#include "schema/Target.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"
#include "spcc/Pipeline/Pipeline.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using llvm::cl::desc;
using llvm::cl::init;

namespace spcc {
namespace {

struct LoweringFlags : PassPipelineOptions<LoweringFlags> {
  Option<int64_t> lossTile{*this, "loss-tile", desc("As --loss-tile"),
                           init(1024)};
  Option<std::string> target{*this, "target", desc("As --target"), init("cpu")};
  Option<int64_t> chunks{*this, "chunks", desc("As --overlap"), init(1)};
};

/// spcc's options of the same names. Nothing is searched for or derived.
struct JobFlags : PassPipelineOptions<JobFlags> {
  PipelineOptions toOptions() const {
    return {.task = task,
            .adapters = {.rank = loraRank, .alpha = 2.0 * loraRank},
            .job = {.seqLen = seqLen,
                    .microBatch = microBatch,
                    .bf16 = bf16 || fp8,
                    .dp = dp,
                    .sp = std::max<int64_t>(sp, 1),
                    .tp = tp,
                    .ep = ep,
                    .bidirectional = bidirectional},
            .lowering = {.lossTile = lossTile,
                         .target = target,
                         .expertTile = expertTile},
            .zero = zero,
            .usesFp8 = fp8,
            .recompute = {.what = recompute,
                          .keptAttention = keepAttention,
                          .offload = offload},
            .mlpTile = mlpTile,
            .overlap = overlap};
  }

  Option<std::string> task{*this, "task", desc("As --task"), init("lm")};
  Option<int> seqLen{*this, "seq-len", desc("As --seq-len"), init(1)};
  Option<int> microBatch{*this, "micro-batch", desc("As --micro-batch"),
                         init(1)};
  Option<bool> bf16{*this, "bf16", desc("Compute in bf16, and not in f32")};
  Option<bool> fp8{*this, "fp8", desc("As --dtype fp8")};
  Option<bool> bidirectional{*this, "bidirectional",
                             desc("Masks are not causal, as in an encoder")};
  Option<int> dp{*this, "dp", desc("Data-parallel degree"), init(1)};
  Option<int> sp{*this, "sp", desc("Sequence-parallel degree"), init(1)};
  Option<int> tp{*this, "tp", desc("Tensor-parallel degree"), init(1)};
  Option<int> ep{*this, "ep", desc("Expert-parallel degree"), init(1)};
  Option<int> expertTile{*this, "expert-tile", desc("As --expert-tile"),
                         init(8192)};
  Option<int> loraRank{*this, "lora-rank", desc("As --lora-rank")};
  Option<int> zero{*this, "zero", desc("As --zero")};
  Option<std::string> recompute{*this, "recompute", desc("As --recompute"),
                                init("none")};
  Option<int> keepAttention{*this, "keep-attention",
                            desc("As --keep-attention")};
  Option<bool> offload{*this, "offload", desc("As --offload")};
  Option<int> mlpTile{*this, "mlp-tile", desc("As --mlp-tile")};
  Option<int> lossTile{*this, "loss-tile", desc("As --loss-tile"), init(1024)};
  Option<std::string> target{*this, "target", desc("As --target"), init("cpu")};
  Option<int> overlap{*this, "overlap", desc("As --overlap")};
};

void addStages(OpPassManager &passes, const PipelineOptions &options,
               ArrayRef<StringRef> stages) {
  // Bufferization reports a target that does not exist.
  const std::string &target = options.lowering.target;
  Hardware hardware =
      Hardware::usualFor(sprun::findTarget(target) ? target : "cpu");
  for (StringRef stage : stages)
    buildStage(passes, options, hardware, stage);
}

void registerPipeline(const Twine &name, const Twine &description,
                      ArrayRef<StringRef> stages) {
  // The registry keeps references to its names.
  static llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  PassPipelineRegistration<JobFlags>(
      saver.save(name), saver.save(description),
      [stages = llvm::to_vector(stages)](OpPassManager &passes,
                                         const JobFlags &flags) {
        addStages(passes, flags.toOptions(), stages);
      });
}

} // namespace

void registerPassesAndPipelines() {
  graph::registerGraphPasses();
  registerConversionPasses();
  plan::registerPlanPasses();
  registerCSEPass();

  SmallVector<StringRef> stages = getStageNames();
  registerPipeline("spcc-compile",
                   "Every stage, from a forward graph to a plan", stages);
  for (StringRef stage : llvm::drop_begin(stages))
    registerPipeline("spcc-" + stage, "The passes of the stage " + stage,
                     stage);
  PassPipelineRegistration<LoweringFlags>(
      "graph-to-plan", "The passes of the stage localise",
      [](OpPassManager &passes, const LoweringFlags &flags) {
        addStages(passes,
                  {.lowering = {flags.lossTile, flags.target},
                   .overlap = flags.chunks},
                  {"localise"});
      });
}

} // namespace spcc
