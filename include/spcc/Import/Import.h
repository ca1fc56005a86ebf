// Builds a forward graph from a Hugging Face config.

#ifndef SPCC_IMPORT_IMPORT_H
#define SPCC_IMPORT_IMPORT_H

#include "options/CommandOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace spcc {

/// `model` is a Hugging Face folder, a hub name or a config file. The options
/// are built into the graph, so no later pass can change them. Returns null
/// after emitting a diagnostic.
mlir::OwningOpRef<mlir::ModuleOp>
importModel(mlir::MLIRContext &context, const std::string &model,
            const sprun::ImportOptions &options);

/// Whether the task replaces the language model's head with a new one.
bool hasNewHead(sprun::choice::Task task);

/// Preference tasks turn all dropout off, as TRL does.
bool hasDropout(sprun::choice::Task task);

/// Whether each token sees all of its document, as in an encoder.
bool isBidirectional(sprun::choice::Task task);

using AddedTokens = decltype(sprun::ImportOptions::addTokens);

/// The size of a folder's tokenizer, once spdata has added the tokens.
int64_t countTokens(const sprun::Path &folder, const AddedTokens &added);

/// Refuses a value that the kernels have no room for.
int64_t readMaxTopK(const sprun::ImportOptions &options);

} // namespace spcc

#endif // SPCC_IMPORT_IMPORT_H
