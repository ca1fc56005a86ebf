// Mistral is Llama with a sliding window. With layer_types, transformers calls
// it Ministral.

#include "Llama.h"
#include "Readers.h"

namespace spcc::import {

Decoder buildMistral(Config &config, ModelBuilder &model) {
  LlamaStyle style{
      .vocab = 32000, .mlp = 14336, .positions = 131072, .kvHeads = 8};
  int64_t window = readWindowSize(config);
  style.windows =
      readWindows(config, readLayerCount(config), window, /*firstSliding=*/0);
  return buildLlamaStyle(config, model, style);
}

} // namespace spcc::import
