// Granite is Llama with four multipliers: on the embedding, the attention
// scores, each residual branch and the logits.

#include "Llama.h"

namespace spcc::import {
namespace {

struct Granite : Llama {
  Granite(Config &config, ModelBuilder &model) : Llama(config, model, {}) {
    readAttentionBias();
    hasMlpBias = config.flag("mlp_bias", false);
    scoreScale = config.positive("attention_multiplier", 1);
  }

  Value embedTokens(Value table) override {
    return model.scale(Llama::embedTokens(table),
                       config.real("embedding_multiplier", 1));
  }

  Value addBranch(Value x, Value branch) override {
    return model.add(
        x, model.scale(branch, config.real("residual_multiplier", 1)));
  }
};

} // namespace

Decoder buildGranite(Config &config, ModelBuilder &model) {
  Decoder decoder = Granite(config, model).build();
  decoder.logitScale = 1 / config.positive("logits_scaling", 1);
  return decoder;
}

} // namespace spcc::import
