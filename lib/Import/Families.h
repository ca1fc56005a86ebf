// A family builds a model up to its last hidden state, from a config. It has
// no sharding code, no backward pass, and no head: a task adds that.

#ifndef SPCC_LIB_IMPORT_FAMILIES_H
#define SPCC_LIB_IMPORT_FAMILIES_H

#include "Config.h"
#include "ModelBuilder.h"

namespace spcc::import {

struct Decoder {
  mlir::Value hidden;
  Dim vocab, embed;
  /// The embedding, if the output layer is tied to it.
  mlir::Value tiedTable;
  /// How transformers' classes for it start: "Llama".
  llvm::StringRef className;
};

using Family = Decoder (*)(Config &, ModelBuilder &);

Decoder buildLlama(Config &config, ModelBuilder &model);

/// Builds the whole forward graph for a value of --task.
void buildTask(llvm::StringRef task, Family family, Config &config,
               ModelBuilder &model);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_FAMILIES_H
