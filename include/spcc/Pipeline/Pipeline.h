// The stages from a forward graph to an allocated plan.

#ifndef SPCC_PIPELINE_PIPELINE_H
#define SPCC_PIPELINE_PIPELINE_H

#include "spcc/Conversion/Passes.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

namespace spcc {

struct PipelineOptions {
  std::string task = "lm";
  graph::AddAdaptersPassOptions adapters;
  graph::SpecialisePassOptions job;
  GraphToPlanPassOptions lowering;

  int64_t zero = 0;
  /// Above 0, ZeRO cuts state only among the ranks of a node of this size.
  int64_t zeroNodeSize = 0;
  graph::RecomputePassOptions recompute;
  /// 0 is no tiling. If it is not set, only long rows under recomputation by
  /// layer are tiled.
  std::optional<int64_t> mlpTile;
  /// The most chunks of a collective. At 0, nothing is moved to hide one
  /// either.
  int64_t overlap = 0;

  /// The tokens that pass through one rank's MLP.
  int64_t getMlpTokens() const { return job.seqLen * job.microBatch / job.sp; }
  int64_t getMlpTile() const;
};

/// In order. The first, "graph", is the input itself.
llvm::SmallVector<llvm::StringRef> getStageNames();

/// Adds the passes of the stages up to and including `lastStage`.
void buildPipeline(mlir::OpPassManager &passes, const PipelineOptions &options,
                   llvm::StringRef lastStage);

void registerDialects(mlir::DialectRegistry &registry);
void registerPasses();

} // namespace spcc

#endif // SPCC_PIPELINE_PIPELINE_H
