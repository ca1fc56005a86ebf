// LoRA's options, from the user and from an adapter that training goes on from.

#ifndef SPCC_LIB_PIPELINE_ADAPTEROPTIONS_H
#define SPCC_LIB_PIPELINE_ADAPTEROPTIONS_H

#include "options/CommandOptions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

namespace spcc {

/// If the MODEL is an adapter, or the job's weights are one and it gives no
/// rank, the adapter's settings become the defaults.
void takeAdapterOptions(sprun::CompileOptions &options);

/// Refuses LoRA's other options without a rank.
graph::AddAdaptersPassOptions
readAdapters(const sprun::CompileOptions &options);

} // namespace spcc

#endif // SPCC_LIB_PIPELINE_ADAPTEROPTIONS_H
