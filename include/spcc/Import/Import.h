#ifndef SPCC_IMPORT_IMPORT_H
#define SPCC_IMPORT_IMPORT_H

#include "options/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace spcc {

/// The options that the importer builds into a graph.
constexpr std::string_view importOptions[] = {
    "task", "rope-scaling", "rope-theta", "num-labels", "label-names"};

/// Builds the forward graph of the options' model: a Hugging Face folder, a hub
/// name or a config file. Returns null after a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> importModel(mlir::MLIRContext &context,
                                              const sprun::Options &options);

} // namespace spcc

#endif // SPCC_IMPORT_IMPORT_H
