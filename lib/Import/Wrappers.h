// Multimodal models, of which only the text model is trained.

#ifndef SPCC_LIB_IMPORT_WRAPPERS_H
#define SPCC_LIB_IMPORT_WRAPPERS_H

#include "Families.h"

namespace spcc::import {

/// Whether the output layer is the embedding, where the config does not say.
enum class Tying { No, Yes, UnlessStored };

struct Wrapper {
  /// As in `Family`.
  llvm::StringRef className;
  /// The families that its text model may be of, the default first.
  std::vector<llvm::StringRef> textTypes;
  /// As in `Nesting`.
  std::optional<llvm::StringRef> olderPrefix;
  Tying tying = Tying::No;
  bool hasScoringClass = false;
  /// Whether older configs have the text model's keys at the top level.
  bool mayBeFlat = false;
  /// Says how the text model's config differs from its family's.
  void (*adjust)(Config &) = nullptr;

  /// Points the config at the text model, and returns its family's model_type.
  std::string enter(Config &config) const;
  /// The text model's family, as a part of this model.
  Family wrap(Family text) const;
};

/// By model_type.
const std::map<llvm::StringRef, Wrapper> &getWrappers();

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_WRAPPERS_H
