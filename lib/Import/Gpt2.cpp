// GPT-2. Its checkpoints hold each layer's matrix transposed, and Q, K and V in
// one tensor.

#include "Families.h"
#include "Readers.h"

#include <cmath>

using mlir::Value;

namespace spcc::import {
namespace {

struct Gpt2 {
  explicit Gpt2(Config &config)
      : vocab(readVocabulary(config, 50257)),
        positions{"positions",
                  config.count("max_position_embeddings|n_positions", 1024)},
        embed{"embed", config.count("hidden_size|n_embd", 768)},
        mlp{"mlp", config.count("n_inner", 4 * embed.extent)},
        heads{"heads",
              config.count("num_attention_heads|n_head", 12, maxHeads)},
        headSize(divideIntoHeads(config, "num_attention_heads|n_head", embed,
                                 heads)),
        layers(config.count("num_hidden_layers|n_layer", 12, maxLayers)),
        function(readActivation(config, "activation_function", "gelu_new")),
        epsilon(config.real("layer_norm_epsilon", 1e-5)),
        scale(config.flag("scale_attn_weights", true)
                  ? 1 / std::sqrt(headSize.extent)
                  : 1),
        attentionDropout(readDropout(config, "attn_pdrop", 0.1)),
        residualDropout(readDropout(config, "resid_pdrop", 0.1)),
        scalesByLayer(config.flag("scale_attn_by_inverse_layer_idx", false)) {
    if (config.flag("add_cross_attention", false))
      throw config.refuse("add_cross_attention",
                          "cross-attention is not supported");
  }

  /// The projection to the residual stream. As in GPT-2's initialization, its
  /// random weights are scaled down by the model's depth.
  Value projectBack(ModelBuilder &model, const std::string &name, Value x,
                    llvm::ArrayRef<Dim> in) const {
    Storage storage{.isTransposed = true, .spread = 1 / std::sqrt(2 * layers)};
    return model.dropout(
        model.linear(name + ".c_proj", x, embed, in, /*hasBias=*/true, storage),
        residualDropout);
  }

  Value attention(ModelBuilder &model, const std::string &name, Value x,
                  int64_t layer) const {
    Value qkv[3];
    for (int64_t part = 0; part < 3; ++part)
      qkv[part] = model.linear(
          name + ".c_attn", x, {heads, headSize}, embed, /*hasBias=*/true,
          {.isTransposed = true, .part = part, .parts = 3});
    double divisor = scalesByLayer ? static_cast<double>(layer + 1) : 1;
    return projectBack(model, name,
                       model.attention(qkv[0], qkv[1], qkv[2], scale / divisor,
                                       attentionDropout),
                       {heads, headSize});
  }

  Value feedForward(ModelBuilder &model, const std::string &name,
                    Value x) const {
    x = model.linear(name + ".c_fc", x, mlp, embed, /*hasBias=*/true,
                     {.isTransposed = true});
    return projectBack(model, name, model.activate(function, x), mlp);
  }

  Dim vocab, positions, embed, mlp, heads, headSize;
  int64_t layers;
  graph::Function function;
  double epsilon, scale, attentionDropout, residualDropout;
  bool scalesByLayer;
};

} // namespace

Decoder buildGpt2(Config &config, ModelBuilder &model) {
  Gpt2 gpt(config);
  bool isTied = config.flag("tie_word_embeddings", true);
  model.enter("transformer.wte");
  Value table = model.matrix("transformer.wte", gpt.vocab, gpt.embed,
                             {.alias = isTied ? "lm_head" : ""});
  Value x = model.embed(table, graph::InputRole::Tokens);
  x = model.add(
      x, model.embed(model.matrix("transformer.wpe", gpt.positions, gpt.embed),
                     graph::InputRole::Positions));
  x = model.dropout(x, readDropout(config, "embd_pdrop", 0.1));

  for (int64_t index = 0; index < gpt.layers; ++index) {
    std::string layer = fmt::format("transformer.h.{}", index);
    model.enter(layer + ".attn");
    Value normed = model.layerNorm(layer + ".ln_1", x, gpt.epsilon);
    x = model.add(x, gpt.attention(model, layer + ".attn", normed, index));
    model.enter(layer + ".mlp");
    normed = model.layerNorm(layer + ".ln_2", x, gpt.epsilon);
    x = model.add(x, gpt.feedForward(model, layer + ".mlp", normed));
  }

  model.enter("lm_head");
  return {model.layerNorm("transformer.ln_f", x, gpt.epsilon), gpt.vocab,
          gpt.embed, isTied ? table : Value()};
}

} // namespace spcc::import
