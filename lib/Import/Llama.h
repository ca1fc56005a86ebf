// The decoder that Llama, Mistral and Qwen share.

#ifndef SPCC_LIB_IMPORT_LLAMA_H
#define SPCC_LIB_IMPORT_LLAMA_H

#include "Families.h"

namespace spcc::import {

/// What tells one of those families from another.
struct LlamaStyle {
  /// Its defaults. Without one, a size follows from the others.
  int64_t vocab, mlp, positions;
  std::optional<int64_t> kvHeads, headSize;

  bool hasQkvBias = false, hasOutputBias = false, hasMlpBias = false;
  /// Whether each head of Q and K has an RMS norm.
  bool normsHeads = false;
  /// Each layer's window, or 0. Empty if none has one.
  std::vector<int64_t> windows;
};

int64_t readLayerCount(Config &config);

Decoder buildLlamaStyle(Config &config, ModelBuilder &model,
                        const LlamaStyle &style);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_LLAMA_H
