// Qwen3-Next and Qwen3.5 have Gated DeltaNet in most layers. Their attention
// has a gate on its output and RoPE on a quarter of each head, and their norms
// are (1 + w). Their mixtures of experts have a shared expert with a gate of
// its own.

#include "DeltaNet.h"
#include "Mixture.h"

using spcc::graph::Scalar;

namespace spcc::import {
namespace {

LlamaDefaults hybridDefaults(LlamaDefaults sizes) {
  sizes.heads = 16;
  sizes.headSize = 256;
  sizes.rope = {.positions = 32768, .mayBePartial = true, .share = 0.25};
  return sizes;
}

/// `Base` is Llama or Mixture, and takes `arguments`.
template <typename Base>
struct Hybrid : Base {
  using Value = mlir::Value;
  using Base::config, Base::embed, Base::heads, Base::headSize, Base::model;

  template <typename... Arguments>
  Hybrid(DeltaNet::Projections projections, Arguments &&...arguments)
      : Base(std::forward<Arguments>(arguments)...),
        deltaNet(config, model, embed, this->epsilon, projections) {
    this->readAttentionBias();
    int64_t period = 4;
    if (!config.peek("layer_types"))
      period = config.count("full_attention_interval", period);
    isRecurrent = readRecurrentLayers(
        config, this->layers, "linear_attention",
        [&](int64_t layer) { return (layer + 1) % period != 0; });
  }

  Value norm(const std::string &name, Value x) override {
    return this->normWithOffset(name, x);
  }

  Value buildLayer(const Base::Layer &layer, Value x) override {
    if (!isRecurrent[layer.index])
      return Base::buildLayer(layer, x);
    const std::string &name = layer.name;
    model.enter(name + ".linear_attn");
    x = model.add(x, deltaNet.build(name + ".linear_attn",
                                    norm(name + ".input_layernorm", x)));
    model.enter(name + ".mlp");
    return model.add(
        x,
        this->feedForward(layer, norm(name + ".post_attention_layernorm", x)));
  }

  /// Each head of q_proj has its query and then its gate.
  Base::Qkv projectHeads(const std::string &name, Value x) override {
    auto project = [&](const char *part, Dim count, int64_t size) {
      return model.linear(name + part, x, {count, {headSize.axis, size}}, embed,
                          this->hasQkvBias);
    };
    int64_t size = headSize.extent;
    auto halves =
        model.split(project(".q_proj", heads, 2 * size), {size, size});
    outputGate = halves[1];
    return {halves[0], project(".k_proj", this->kvHeads, size),
            project(".v_proj", this->kvHeads, size)};
  }

  Value normHeads(const std::string &name, Value x) override {
    return norm(name, x);
  }

  Value projectOutput(const std::string &name, Value x) override {
    return Base::projectOutput(name, applyGate(x, outputGate));
  }

  Value applyGate(Value x, Value gate) {
    return model.map([](Scalar y, Scalar g) { return y * sigmoid(g); }, x,
                     gate);
  }

  DeltaNet deltaNet;
  std::vector<bool> isRecurrent;
  /// That of the attention which is being built.
  Value outputGate;
};

struct HybridMixture : Hybrid<Mixture> {
  using Hybrid::Hybrid;

  Value applyExperts(const std::string &name, Value x,
                     Routing routing) override {
    Value routed = Mixture::applyExperts(name, x, routing);
    Dim shared{"mlp", config.count("shared_expert_intermediate_size", 512)};
    Value y = gatedMlp(name + ".shared_expert", x, shared);
    // With two dimensions, the gate gets a GEMM of its own, and so leaves the
    // rows of the others aligned.
    Value logit =
        model.linear(name + ".shared_expert_gate", x, {{"one", 1}, {"one", 1}},
                     embed, /*hasBias=*/false);
    return model.add(routed, applyGate(y, model.regroup(logit, 1)));
  }
};

struct Qwen3Next : HybridMixture {
  Qwen3Next(Config &config, ModelBuilder &model)
      : HybridMixture(
            DeltaNet::Projections::ByKeyHead, config, model,
            hybridDefaults({.vocab = 151936,
                            .embed = 2048,
                            .mlp = 5632,
                            .layers = 48,
                            .kvHeads = 2}),
            MixtureDefaults{.experts = 512, .chosen = 10, .width = 512}) {
    normalises = config.flag("norm_topk_prob", true);
    readDenseLayers();
  }
};

} // namespace

Decoder buildQwen35(Config &config, ModelBuilder &model) {
  return Hybrid<Llama>(
             DeltaNet::Projections::Apart, config, model,
             hybridDefaults({.vocab = 248320, .mlp = 12288, .kvHeads = 4}))
      .build();
}

Decoder buildQwen35Moe(Config &config, ModelBuilder &model) {
  return HybridMixture(
             DeltaNet::Projections::Apart, config, model,
             hybridDefaults(
                 {.vocab = 248320, .embed = 2048, .layers = 40, .kvHeads = 2}),
             MixtureDefaults{.experts = 256, .chosen = 8, .width = 512})
      .build();
}

Decoder buildQwen3Next(Config &config, ModelBuilder &model) {
  return Qwen3Next(config, model).build();
}

} // namespace spcc::import
