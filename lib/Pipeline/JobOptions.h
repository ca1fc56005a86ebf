// From the options that the user gave to the job that they ask for.

#ifndef SPCC_LIB_PIPELINE_JOBOPTIONS_H
#define SPCC_LIB_PIPELINE_JOBOPTIONS_H

#include "options/Options.h"
#include "spcc/Search/Search.h"
#include "spcc/Target/PlanWriter.h"

namespace spcc {

/// `given`, with what it leaves open taken from the graph. The graph then keeps
/// the result as its defaults.
sprun::Options exchangeDefaults(const sprun::Options &given,
                                mlir::ModuleOp module);

/// Adds the defaults that depend on other options.
sprun::Options addDerivedDefaults(const sprun::Options &options);

Request makeRequest(const sprun::Options &options);

/// What a plan records: each option as it was given, and else as it was chosen.
PlanOptions recordOptions(const sprun::Options &options,
                          const PipelineOptions &chosen);

} // namespace spcc

#endif // SPCC_LIB_PIPELINE_JOBOPTIONS_H
