// The stages from a forward graph to an allocated plan.

#ifndef SPCC_PIPELINE_PIPELINE_H
#define SPCC_PIPELINE_PIPELINE_H

#include "spcc/Conversion/Passes.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

namespace spcc {

struct PipelineOptions {
  graph::AddAdaptersPassOptions adapters;
  graph::SpecialisePassOptions job;
  GraphToPlanPassOptions lowering;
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
