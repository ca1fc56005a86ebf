// Qwen2 and 2.5 are Llama with biases on Q, K and V. Qwen3 has norms on the
// heads of Q and K instead.

#include "Llama.h"
#include "Readers.h"

namespace spcc::import {

static LlamaStyle readStyle(Config &config) {
  LlamaStyle style{
      .vocab = 151936, .mlp = 22016, .positions = 32768, .kvHeads = 32};
  int64_t window = 0, firstSliding = 0;
  if (config.flag("use_sliding_window", false)) {
    window = readWindowSize(config);
    firstSliding = config.optionalInteger("max_window_layers", 28).value_or(0);
  }
  style.windows =
      readWindows(config, readLayerCount(config), window, firstSliding);
  return style;
}

Decoder buildQwen2(Config &config, ModelBuilder &model) {
  LlamaStyle style = readStyle(config);
  style.hasQkvBias = true;
  return buildLlamaStyle(config, model, style);
}

Decoder buildQwen3(Config &config, ModelBuilder &model) {
  LlamaStyle style = readStyle(config);
  style.headSize = 128;
  style.hasQkvBias = style.hasOutputBias = config.flag("attention_bias", false);
  style.normsHeads = true;
  return buildLlamaStyle(config, model, style);
}

} // namespace spcc::import
