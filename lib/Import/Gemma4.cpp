// Gemma 4 has Gemma 3's layers, with plain norms, a norm on V, wider heads in
// the layers of full attention, and a stored factor on each layer's output.
//
// The small models give each layer an embedding of its own, and their last
// layers reuse earlier keys and values. The large ones take V from K's
// projection in full attention, and one has experts beside its MLP.

#include "Gemma4Heads.h"
#include "Mixture.h"
#include "support/Json.h"

#include <cmath>
#include <numbers>

namespace spcc::import {
namespace {

using graph::Scalar;

RopeStyle gemma4Rope(const char *layerType, const char *defaults) {
  return {.positions = 131072,
          .thetaKey = nullptr,
          .layerType = layerType,
          .isScaled = false,
          .types = {"default", "linear", "proportional"},
          .defaults = defaults};
}

class Gemma4 : public Llama {
public:
  Gemma4(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.vocab = 262144,
               .embed = 2304,
               .mlp = 9216,
               .layers = 30,
               .heads = 8,
               .kvHeads = 4,
               .headSize = 256,
               .paddingIndex = 0,
               .isTied = true,
               .rope = gemma4Rope(
                   "full_attention",
                   R"({"rope_type": "proportional", "rope_theta": 1e6,
                                      "partial_rotary_factor": 0.25})"),
               .slidingRope = gemma4Rope("sliding_attention", "{}")}),
        activation(
            readActivation(config, "hidden_activation", "gelu_pytorch_tanh")),
        keysAreValues(config.flag("attention_k_eq_v", false)),
        hasExperts(config.flag("enable_moe_block", false)) {
    refuseWhatItLacks();
    readAttentionBias();
    windows = readWindows(config, layers, readWindowSize(config, 512),
                          [&](int64_t layer) {
                            return (layer + 1) % 6 != 0 && layer + 1 < layers;
                          });
    // transformers does this whatever layer_types says.
    windows.back() = 0;
    shapes =
        readGemma4Heads(config, heads.extent, {headSize.extent, kvHeads.extent},
                        windows, keysAreValues);
    readSharing();
  }

private:
  void refuseWhatItLacks() {
    // "vision" only concerns the tokens of an image.
    config.choice("use_bidirectional_attention", "vision", {"vision"});
    for (const char *key : {"attn_logit_softcapping", "rope_scaling"})
      config.forbid(key, "transformers has no use for that in this family");
    for (const sprun::AnyOption *option :
         std::array<const sprun::AnyOption *, 2>{&config.options.ropeScaling,
                                                 &config.options.ropeTheta})
      if (option->given())
        throw sprun::badInput("{} is not supported in Gemma 4. Edit the "
                              "rope_parameters in its config.",
                              option->origin());
  }

  void readSharing() {
    constexpr const char *key = "num_kv_shared_layers";
    int64_t shared = config.optionalInteger(key, 0).value_or(0);
    if (shared < 0 || shared >= layers)
      throw config.refuse(key,
                          fmt::format("it must be from 0 to {}", layers - 1));
    firstSharing = layers - shared;
    for (int64_t layer = firstSharing; layer < layers; ++layer) {
      if (!llvm::is_contained(llvm::ArrayRef(windows).take_front(firstSharing),
                              windows[layer]))
        throw config.refuse(key,
                            fmt::format("no layer of the type of layer {} is "
                                        "left to give it keys and values",
                                        layer));
      // Checkpoints have projections for K and V even here.
      config.carried.push_back(
          fmt::format("model.layers.{}.self_attn.", layer));
    }
  }

  int64_t ropeHeadSize(const RopeStyle &style) override {
    return (llvm::StringRef(style.layerType) == "full_attention"
                ? shapes.full
                : shapes.sliding)
        .size;
  }

  /// As in transformers, the factor has the precision of the embedding.
  Value embedScaled(Value table, Dim size) {
    return model.scale(Llama::embedTokens(table), std::sqrt(size.extent),
                       /*roundsFactor=*/true);
  }

  Value embedTokens(Value table) override {
    Value x = embedScaled(table, embed);
    constexpr const char *key = "hidden_size_per_layer_input";
    if (config.optionalInteger(key, 256) != 0)
      embedForEachLayer(x, {"per_layer", config.count(key, 256)});
    return x;
  }

  Dim readPerLayerVocabulary() {
    constexpr const char *key = "vocab_size_per_layer_input";
    if (config.isReplaced("vocab_size")) {
      config.replace(key, vocab.extent, "--vocab-size");
      return vocab;
    }
    Dim rows{"vocab", config.count(key, 262144)};
    if (rows.extent < vocab.extent)
      throw config.refuse(
          key, fmt::format("it must be at least vocab_size, {}", vocab.extent));
    return rows;
  }

  void embedForEachLayer(Value x, Dim size) {
    Dim all{"layers", layers};
    model.enter("model.embed_tokens_per_layer");
    Value table =
        model.matrix("model.embed_tokens_per_layer", readPerLayerVocabulary(),
                     Dim{size.axis, layers * size.extent});
    Value own = embedScaled(table, size);
    Value projected = model.linear("model.per_layer_model_projection", x,
                                   {all, size}, embed, /*hasBias=*/false);
    projected = norm("model.per_layer_projection_norm",
                     model.scale(projected, 1 / std::sqrt(embed.extent)));
    Value mean = model.map(
        [](Scalar a, Scalar b) { return (a + b) * (1 / std::numbers::sqrt2); },
        model.regroup(projected, layers * size.extent), own);
    layerInputs = model.split(mean, std::vector(layers, size.extent));
  }

  Value buildLayer(const Layer &layer, Value x) override {
    const std::string &name = layer.name;
    model.enter(name + ".self_attn");
    Value y = attention(layer, norm(name + ".input_layernorm", x));
    x = addBranch(x, norm(name + ".post_attention_layernorm", y));
    model.enter(name + ".mlp");
    y = feedForward(layer, norm(name + ".pre_feedforward_layernorm", x));
    if (hasExperts) {
      y = norm(name + ".post_feedforward_layernorm_1", y);
      y = model.add(y, norm(name + ".post_feedforward_layernorm_2",
                            applyExperts(name, x)));
    }
    x = addBranch(x, norm(name + ".post_feedforward_layernorm", y));
    if (!layerInputs.empty())
      x = addBranch(x, gateLayerInput(name, x, layerInputs[layer.index]));
    return model.map(
        std::multiplies(), x,
        model.buffer(name + ".layer_scalar", {"scalar", 1}, /*mean=*/1));
  }

  Value attention(const Layer &layer, Value x) override {
    std::string name = layer.name + ".self_attn";
    int64_t window = windows[layer.index];
    HeadShape shape = window > 0 ? shapes.sliding : shapes.full;
    Dim size{headSize.axis, shape.size}, keyHeads{kvHeads.axis, shape.kvHeads};
    auto project = [&](const char *part, Dim count) {
      return model.linear(name + part, x, {count, size}, embed, hasQkvBias);
    };
    Value table = rotaryTableOf(layer), query = project(".q_proj", heads);
    auto &[key, value] = latestKeysAndValues[window > 0];
    if (layer.index < firstSharing) {
      key = project(".k_proj", keyHeads);
      value = keysAreValues && window == 0 ? key : project(".v_proj", keyHeads);
      Value weight = model.normWeight(name + ".k_norm", key);
      key = model.rope(model.rmsNorm(key, weight, epsilon), table);
      // V's norm has no weight. One of ones lets the same kernel serve.
      value = model.rmsNorm(
          value, model.map([](Scalar w) { return 0 * w + 1; }, weight),
          epsilon);
    }
    query = model.rope(norm(name + ".q_norm", query), table);
    x = model.attention(query, key, value, /*scale=*/1, attentionDropout,
                        window);
    return model.linear(name + ".o_proj", x, embed, {heads, size},
                        hasOutputBias);
  }

  Value feedForward(const Layer &layer, Value x) override {
    bool isWide = layer.index >= firstSharing &&
                  config.flag("use_double_wide_mlp", false);
    return gatedMlp(layer.name + ".mlp", x,
                    {mlp.axis, mlp.extent * (isWide ? 2 : 1)});
  }

  Value gate(Value gate, Value up) override {
    return model.gatedUnit(activation, gate, up);
  }

  Value gateLayerInput(const std::string &name, Value x, Value input) {
    model.enter(name + ".per_layer_input_gate");
    Dim size{"per_layer", graph::tensorType(input).getShape().back()};
    x = model.linear(name + ".per_layer_input_gate", x, size, embed,
                     /*hasBias=*/false);
    x = model.linear(name + ".per_layer_projection",
                     model.gatedUnit(activation, x, input), embed, size,
                     /*hasBias=*/false);
    return norm(name + ".post_per_layer_input_norm", x);
  }

  /// Returns the choices and their weights.
  std::pair<Value, Value> route(const std::string &name, Value x, Dim routes) {
    Value scale =
        model.map([&](Scalar w) { return w * (1 / std::sqrt(embed.extent)); },
                  model.vector(name + ".scale", embed, /*mean=*/1));
    Value logits =
        model.linear(name + ".proj", model.rmsNorm(x, scale, epsilon), routes,
                     embed, /*hasBias=*/false, {.isRouter = true});
    Value choices = model.topK(
        logits, config.count("top_k_experts", std::nullopt, routes.extent));
    Value probabilities = softmax(model, logits);
    Value scaled =
        model.map(std::multiplies(), probabilities,
                  model.vector(name + ".per_expert_scale", routes, /*mean=*/1));
    Value total = model.sum(model.take(probabilities, choices));
    // Padding chooses no expert, so its total is 0.
    return {choices,
            model.map([](Scalar weight,
                         Scalar sum) { return weight / (sum + 1e-12); },
                      model.take(scaled, choices), total)};
  }

  Value applyExperts(const std::string &name, Value x) {
    bool isGeglu = activation == graph::Function::GeluTanh;
    if (!isGeglu && activation != graph::Function::Silu)
      throw config.refuse("hidden_activation",
                          "experts must have gelu_pytorch_tanh or silu");
    model.enter(name + ".experts");
    Dim experts{"experts",
                config.count("num_experts", std::nullopt, maxExperts)};
    Dim width{"mlp", config.count("moe_intermediate_size", std::nullopt)};
    auto [choices, weights] =
        route(name + ".router", x, {"routes", experts.extent});
    x = norm(name + ".pre_feedforward_layernorm_2", x);
    return model.experts(
        x, choices, weights,
        {.gateUp = model.expertMatrices(name + ".experts.gate_up_proj", experts,
                                        {{"parts", 2}, width}, embed, {}),
         .down = model.expertMatrices(name + ".experts.down_proj", experts,
                                      embed, width, {}),
         .isGeglu = isGeglu});
  }

  const graph::Function activation;
  const bool keysAreValues, hasExperts;
  HeadsByLayerType shapes{};
  /// From this layer on, none has keys and values of its own.
  int64_t firstSharing = 0;
  /// Of full attention, and of sliding attention.
  std::pair<Value, Value> latestKeysAndValues[2];
  /// Each layer's embedding, if it has one.
  llvm::SmallVector<Value> layerInputs;
};

} // namespace

Decoder buildGemma4(Config &config, ModelBuilder &model) {
  Decoder decoder = Gemma4(config, model).build();
  decoder.logitCap =
      readSoftCap(config, "final_logit_softcapping", std::nullopt);
  return decoder;
}

} // namespace spcc::import
