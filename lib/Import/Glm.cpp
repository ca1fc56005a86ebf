// GLM-4.5 has dense first layers, and then DeepSeek's mixture of experts. RoPE
// turns half of each head.

#include "BiasedMixture.h"

namespace spcc::import {
namespace {

struct Glm4Moe : BiasedMixture {
  Glm4Moe(Config &config, ModelBuilder &model)
      : BiasedMixture(
            config, model,
            {.vocab = 151552,
             .mlp = 10944,
             .layers = 46,
             .heads = 96,
             .kvHeads = 8,
             .epsilon = 1e-5,
             .rope = {.positions = 131072, .mayBePartial = true, .share = 0.5}},
            {.experts = 128, .chosen = 8, .width = 1408}, {}) {
    hasQkvBias = config.flag("attention_bias", false);
    readDenseLayers(1);
  }

  Value normHeads(const std::string &name, Value x) override {
    return config.flag("use_qk_norm", false) ? norm(name, x) : x;
  }
};

} // namespace

Decoder buildGlm4Moe(Config &config, ModelBuilder &model) {
  return Glm4Moe(config, model).build();
}

} // namespace spcc::import
