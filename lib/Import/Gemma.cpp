// Gemma 2 is Llama with (1 + w) norms before and after each branch, GeGLU, a
// scaled embedding, windows in every other layer, and soft caps. Gemma 3 norms
// the heads of Q and K in place of capping their scores, and has a RoPE for
// each type of layer.

#include "Llama.h"

#include <cmath>

namespace spcc::import {
namespace {

LlamaDefaults gemmaDefaults(int64_t vocab, RopeStyle rope,
                            std::optional<RopeStyle> slidingRope = {}) {
  return {.vocab = vocab,
          .embed = 2304,
          .mlp = 9216,
          .layers = 26,
          .heads = 8,
          .kvHeads = 4,
          .headSize = 256,
          .paddingIndex = 0,
          .isTied = true,
          .rope = std::move(rope),
          .slidingRope = std::move(slidingRope)};
}

struct Gemma : Llama {
  /// Without layer_types, the last of each `period` layers has full attention.
  Gemma(Config &config, ModelBuilder &model, LlamaDefaults defaults,
        int64_t period)
      : Llama(config, model, std::move(defaults)) {
    if (config.flag("use_bidirectional_attention", false))
      throw config.refuse("use_bidirectional_attention",
                          "a decoder that sees ahead is not supported");
    readAttentionBias();
    activation =
        readActivation(config, "hidden_activation", "gelu_pytorch_tanh");
    scoreScale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));
    windows =
        readWindows(config, layers, readWindowSize(config, 4096),
                    [&](int64_t layer) { return (layer + 1) % period != 0; });
  }

  /// As in transformers, the factor has the precision of the embedding.
  Value embedTokens(Value table) override {
    return model.scale(Llama::embedTokens(table), std::sqrt(embed.extent),
                       /*roundsFactor=*/true);
  }

  Value norm(const std::string &name, Value x) override {
    return normWithOffset(name, x);
  }

  Value buildLayer(const Layer &layer, Value x) override {
    const std::string &name = layer.name;
    model.enter(name + ".self_attn");
    Value y = attention(layer, norm(name + ".input_layernorm", x));
    x = addBranch(x, norm(name + ".post_attention_layernorm", y));
    model.enter(name + ".mlp");
    y = feedForward(layer, norm(name + ".pre_feedforward_layernorm", x));
    return addBranch(x, norm(name + ".post_feedforward_layernorm", y));
  }

  Value gate(Value gate, Value up) override {
    return model.gatedUnit(activation, gate, up);
  }

  graph::Function activation;
};

struct Gemma2 : Gemma {
  Gemma2(Config &config, ModelBuilder &model)
      : Gemma(config, model, gemmaDefaults(256000, {.positions = 8192}),
              /*period=*/2) {
    scoreCap = readSoftCap(config, "attn_logit_softcapping", 50);
  }
};

struct Gemma3 : Gemma {
  Gemma3(Config &config, ModelBuilder &model)
      : Gemma(config, model,
              gemmaDefaults(262208,
                            {.positions = 131072,
                             .theta = 1e6,
                             .layerType = "full_attention"},
                            RopeStyle{.positions = 131072,
                                      .thetaKey = "rope_local_base_freq",
                                      .layerType = "sliding_attention",
                                      .isScaled = false}),
              config.count("sliding_window_pattern", 6)) {
    config.forbid("attn_logit_softcapping",
                  "transformers ignores that in this family");
  }

  Value normHeads(const std::string &name, Value x) override {
    return norm(name, x);
  }
};

} // namespace

Decoder buildGemma2(Config &config, ModelBuilder &model) {
  Decoder decoder = Gemma2(config, model).build();
  decoder.logitCap = readSoftCap(config, "final_logit_softcapping", 30);
  return decoder;
}

Decoder buildGemma3(Config &config, ModelBuilder &model) {
  Decoder decoder = Gemma3(config, model).build();
  decoder.logitCap =
      readSoftCap(config, "final_logit_softcapping", std::nullopt);
  return decoder;
}

} // namespace spcc::import
