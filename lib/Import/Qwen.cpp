// Qwen2 and 2.5 are Llama with biases on Q, K and V. Qwen3 has norms on the
// heads of Q and K instead, and so has its mixture of experts.

#include "Mixture.h"

namespace spcc::import {
namespace {

struct Qwen2 : Llama {
  Qwen2(Config &config, ModelBuilder &model,
        std::optional<int64_t> defaultHeadSize = {})
      : Llama(config, model,
              {.vocab = 151936,
               .mlp = 22016,
               .kvHeads = 32,
               .headSize = defaultHeadSize,
               .rope = {.positions = 32768}}) {
    hasQkvBias = true;
    int64_t window = 0, firstSliding = 0;
    if (config.flag("use_sliding_window", false)) {
      window = readWindowSize(config, 4096);
      firstSliding =
          config.optionalInteger("max_window_layers", 28).value_or(0);
    }
    windows = readWindows(config, layers, window,
                          [&](int64_t layer) { return layer >= firstSliding; });
  }
};

struct Qwen3 : Qwen2 {
  Qwen3(Config &config, ModelBuilder &model)
      : Qwen2(config, model, /*defaultHeadSize=*/128) {
    readAttentionBias();
  }

  Value normHeads(const std::string &name, Value x) override {
    return norm(name, x);
  }
};

struct Qwen3Moe : Mixture {
  Qwen3Moe(Config &config, ModelBuilder &model)
      : Mixture(config, model,
                {.vocab = 151936,
                 .embed = 2048,
                 .mlp = 6144,
                 .layers = 24,
                 .kvHeads = 4,
                 .rope = {.positions = 32768}},
                {.experts = 128, .chosen = 8, .width = 768}) {
    readAttentionBias();
    if (config.flag("use_sliding_window", false))
      windows.assign(layers, readWindowSize(config, 4096));
    normalises = config.flag("norm_topk_prob", false);
    readDenseLayers();
  }

  Value normHeads(const std::string &name, Value x) override {
    return norm(name, x);
  }
};

} // namespace

Decoder buildQwen3Moe(Config &config, ModelBuilder &model) {
  return Qwen3Moe(config, model).build();
}

Decoder buildQwen2(Config &config, ModelBuilder &model) {
  return Qwen2(config, model).build();
}

Decoder buildQwen3(Config &config, ModelBuilder &model) {
  return Qwen3(config, model).build();
}

} // namespace spcc::import
