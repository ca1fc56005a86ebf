// Completes and checks a job's options, and turns them into a Request.

#ifndef SPCC_LIB_PIPELINE_JOBOPTIONS_H
#define SPCC_LIB_PIPELINE_JOBOPTIONS_H

#include "options/CommandOptions.h"
#include "spcc/Search/Search.h"
#include "spcc/Target/PlanWriter.h"

namespace spcc {

/// Whether MODEL names a written graph, and not a model to import.
inline bool isGraphFile(std::string_view model) {
  return model.ends_with(".mlir");
}

/// A graph remembers the options that it was emitted with. This takes them for
/// the options that the user did not give, and refuses any that would need the
/// model to be imported again.
void takeGraphOptions(mlir::ModuleOp graph, sprun::CompileOptions &options);
void storeGraphOptions(const sprun::CompileOptions &options,
                       mlir::ModuleOp graph);

/// Takes the size that --add-tokens has given the vocabulary.
void takeVocabularySize(mlir::ModuleOp graph, sprun::CompileOptions &options);

/// Adds the defaults that depend on other options.
void addDerivedDefaults(sprun::CompileOptions &options);

Request makeRequest(const sprun::CompileOptions &options, mlir::ModuleOp graph);

/// What a plan records: each option as the user gave it, or else as the
/// compiler chose it.
PlanOptions recordOptions(const sprun::CompileOptions &options,
                          const Request &request,
                          const PipelineOptions &chosen);

} // namespace spcc

#endif // SPCC_LIB_PIPELINE_JOBOPTIONS_H
