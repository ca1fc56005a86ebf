#ifndef SPCC_IMPORT_IMPORT_H
#define SPCC_IMPORT_IMPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace spcc {

/// Builds the forward graph of a Hugging Face model, given as a folder, a hub
/// name or a config file. Returns null after a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp> importModel(mlir::MLIRContext &context,
                                              const std::string &model,
                                              llvm::StringRef task);

} // namespace spcc

#endif // SPCC_IMPORT_IMPORT_H
