// The stages from a forward graph to an allocated plan.

#ifndef SPCC_PIPELINE_PIPELINE_H
#define SPCC_PIPELINE_PIPELINE_H

#include "schema/Target.h"
#include "spcc/Conversion/Passes.h"
#include "spcc/Cost/Hardware.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

namespace spcc {

struct PipelineOptions {
  std::string task = "lm";
  graph::AddAdaptersPassOptions adapters;
  graph::SpecialisePassOptions job;
  BufferizePassOptions lowering;

  int64_t zero = 0;
  /// Above 0, ZeRO shards state only among the ranks of a node of this size.
  int64_t zeroNodeSize = 0;
  /// Under ZeRO 3, how many layers keep their gathered weights for a whole
  /// step.
  int64_t keptGathered = 0;
  bool quantisesBase = false, offloadsOptimizer = false;
  bool usesFp8 = false, sendsBf16Gradients = false;
  graph::RecomputePassOptions recompute;
  /// The tokens in a tile of an MLP, or 0 for no tiling. If it is not set, only
  /// long rows under recomputation by layer are tiled.
  std::optional<int64_t> mlpTile;
  /// The most chunks that a collective is cut into. At 1, work is only
  /// reordered to hide communication, and at 0 not even that.
  int64_t overlap = 0;
  graph::ScoreTokensPassOptions tokenScores;

  /// The tokens that pass through one rank's MLP.
  int64_t getMlpTokens() const { return job.seqLen * job.microBatch / job.sp; }
  int64_t getMlpTile() const;
  /// `lowering.expertTile`, or if that is 0 one that suits the job.
  int64_t getExpertTile() const;
  int64_t countRanks() const { return job.dp * job.sp * job.tp; }
  sprun::Target getTarget() const {
    return *sprun::findTarget(lowering.target);
  }
};

/// `tile`, or a larger one if that would cut `tokens` into too many.
int64_t widenTile(int64_t tile, int64_t tokens);

/// In order. The first, "graph", is the input itself.
llvm::SmallVector<llvm::StringRef> getStageNames();

/// Adds the passes of one stage. Communication is hidden by the costs that
/// `hardware` has.
void buildStage(mlir::OpPassManager &passes, const PipelineOptions &options,
                const Hardware &hardware, llvm::StringRef stage);

/// Runs the stages from `first` to `last` on `module`. With `verifies`, the IR
/// is verified after each.
mlir::LogicalResult applyStages(mlir::ModuleOp module,
                                const PipelineOptions &options,
                                const Hardware &hardware, llvm::StringRef first,
                                llvm::StringRef last, bool verifies);

/// A copy of `graph` after the stages up to and including `lastStage`, or null
/// after a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> runStages(mlir::ModuleOp graph,
                                            const PipelineOptions &options,
                                            const Hardware &hardware,
                                            llvm::StringRef lastStage,
                                            bool verifies = true);

void registerDialects(mlir::DialectRegistry &registry);
/// For spcc-opt: every pass, and the stages as pipelines.
void registerPassesAndPipelines();

} // namespace spcc

#endif // SPCC_PIPELINE_PIPELINE_H
