// LFM2 has a gated short convolution in most layers, and otherwise attention
// with norms on the heads of Q and K.

#include "Llama.h"
#include "schema/RecurrentLayout.h"
#include "support/Json.h"

#include <numeric>

namespace spcc::import {
namespace {

struct Lfm2 : Llama {
  Lfm2(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.vocab = 65536,
               .embed = 2560,
               .mlp = 12288,
               .kvHeads = 8,
               .paddingIndex = 0,
               .epsilon = 1e-5,
               .isTied = true,
               .epsilonKey = "norm_eps",
               .finalNorm = "model.embedding_norm",
               .rope = {.positions = 128000, .theta = 1e6}}) {
    if (config.peek("tie_embedding"))
      config.pin("tie_word_embeddings", config.flag("tie_embedding", true));
    sprun::Json listed;
    if (!config.peek("layer_types"))
      listed = config.read("full_attn_idxs", nullptr);
    if (!listed.is_null() && !listed.is_array())
      throw config.refuse("full_attn_idxs", "it must list numbers of layers");
    isRecurrent =
        readRecurrentLayers(config, layers, "conv", [&](int64_t layer) {
          return listed.is_array() &&
                 std::find(listed.begin(), listed.end(), layer) == listed.end();
        });
  }

  int64_t readWidth() {
    int64_t size = config.count("block_ff_dim", mlp.extent);
    if (!config.flag("block_auto_adjust_ff_dim", true))
      return size;
    size = 2 * size / 3;
    if (!config.read({"block_ffn_dim_multiplier?"}, 1.0).is_null()) {
      double scaled = config.positive("block_ffn_dim_multiplier", 1) *
                      static_cast<double>(size);
      size = static_cast<int64_t>(
          llvm::alignTo(static_cast<int64_t>(std::min(scaled, 1e9)),
                        config.count("block_multiple_of", 256)));
    }
    return size;
  }

  Value buildLayer(const Layer &layer, Value x) override {
    const std::string &name = layer.name;
    bool isConvolution = isRecurrent[layer.index];
    model.enter(name + (isConvolution ? ".conv" : ".self_attn"));
    Value y = norm(name + ".operator_norm", x);
    x = model.add(x, isConvolution ? convolve(name + ".conv", y)
                                   : attention(layer, y));
    model.enter(name + ".feed_forward");
    return model.add(x, feedForward(layer, norm(name + ".ffn_norm", x)));
  }

  /// The channels have no heads of their own, so ranks split them as they do
  /// attention's.
  Value convolve(const std::string &name, Value x) {
    Dim groups{"heads", std::gcd(heads.extent, embed.extent)},
        size{"head_size", embed.extent / groups.extent};
    bool hasBias = config.flag("conv_bias", false);
    auto project = [&](int64_t part) {
      return model.linear(name + ".in_proj", x, {groups, size}, embed, hasBias,
                          {.part = part, .parts = 3});
    };
    Value inputGate = project(0), outputGate = project(1), values = project(2);
    Value filters =
        model.filters(name + ".conv", groups.extent, size.extent,
                      config.count("conv_L_cache", 3, sprun::maxConvTaps));
    x = model.shortConv(model.map(std::multiplies(), inputGate, values),
                        filters);
    if (hasBias)
      x = model.map(std::plus(), x, model.bias(name + ".conv", {groups, size}));
    return model.linear(name + ".out_proj",
                        model.map(std::multiplies(), outputGate, x), embed,
                        {groups, size}, hasBias);
  }

  /// Llama's q_norm is q_layernorm here.
  Value normHeads(const std::string &name, Value x) override {
    return norm(name.substr(0, name.rfind('_')) + "_layernorm", x);
  }

  Value projectOutput(const std::string &name, Value x) override {
    return model.linear(name + ".out_proj", x, embed, {heads, headSize},
                        /*hasBias=*/false);
  }

  Value feedForward(const Layer &layer, Value x) override {
    return gatedMlp(layer.name + ".feed_forward", x, width, {"w1", "w3", "w2"});
  }

  /// Its config has no hidden_act.
  Value gate(Value gate, Value up) override { return model.swiGlu(gate, up); }

  const Dim width{"mlp", readWidth()};
  std::vector<bool> isRecurrent;
};

} // namespace

Decoder buildLfm2(Config &config, ModelBuilder &model) {
  return Lfm2(config, model).build();
}

} // namespace spcc::import
