// LlamaModel. A missing key takes LlamaConfig's default.

#include "Families.h"
#include "Rope.h"

using mlir::Value;

namespace spcc::import {
namespace {

constexpr int64_t maxHeads = 4096, maxHeadSize = 4096, maxLayers = 4096;

struct Llama {
  explicit Llama(Config &config)
      : vocab{"vocab", config.count("vocab_size", 32000)},
        embed{"embed", config.count("hidden_size", 4096)},
        mlp{"mlp", config.count("intermediate_size", 11008)},
        heads{"heads", config.count("num_attention_heads", 32, maxHeads)},
        kvHeads{"kv_heads", config.count("num_key_value_heads", heads.extent)},
        headSize{
            "head_size",
            config.count("head_dim", embed.extent / heads.extent, maxHeadSize)},
        layers(config.count("num_hidden_layers", 32, maxLayers)),
        epsilon(config.real("rms_norm_eps", 1e-6)),
        attentionBias(config.flag("attention_bias", false)),
        mlpBias(config.flag("mlp_bias", false)),
        isTied(config.flag("tie_word_embeddings", false)) {
    if (heads.extent % kvHeads.extent != 0)
      throw config.refuse(
          "num_key_value_heads",
          fmt::format("it must divide num_attention_heads, {}", heads.extent));
    if (headSize.extent % 2 != 0)
      throw config.refuse(
          {"head_dim", "hidden_size"},
          fmt::format("RoPE needs an even head size, not {}", headSize.extent));
    config.choice("hidden_act", "silu", {"silu", "swish"});
  }

  Value attention(ModelBuilder &model, const std::string &name, Value x,
                  Value rotary) const {
    auto project = [&](const char *part, Dim count) {
      return model.linear(name + part, x, {count, headSize}, embed,
                          attentionBias);
    };
    Value query = model.rope(project(".q_proj", heads), rotary);
    Value key = model.rope(project(".k_proj", kvHeads), rotary);
    Value value = project(".v_proj", kvHeads);
    return model.linear(name + ".o_proj", model.attention(query, key, value),
                        embed, {heads, headSize}, attentionBias);
  }

  Value feedForward(ModelBuilder &model, const std::string &name,
                    Value x) const {
    Value gate = model.linear(name + ".gate_proj", x, mlp, embed, mlpBias);
    Value up = model.linear(name + ".up_proj", x, mlp, embed, mlpBias);
    return model.linear(name + ".down_proj", model.swiGlu(gate, up), embed, mlp,
                        mlpBias);
  }

  Dim vocab, embed, mlp, heads, kvHeads, headSize;
  int64_t layers;
  double epsilon;
  bool attentionBias, mlpBias, isTied;
};

/// As in torch.nn.Embedding, a negative index counts from the end.
std::optional<int64_t> readPaddingIndex(Config &config, int64_t vocab) {
  std::optional<int64_t> index = config.optionalInteger("pad_token_id");
  if (!index)
    return std::nullopt;
  if (*index < -vocab || *index >= vocab)
    throw config.refuse("pad_token_id",
                        fmt::format("it must be below vocab_size, {}", vocab));
  return (*index + vocab) % vocab;
}

} // namespace

Decoder buildLlama(Config &config, ModelBuilder &model) {
  Llama llama(config);
  if (model.hasDropout && config.real("attention_dropout", 0) != 0)
    throw config.refuse("attention_dropout",
                        "dropout is not supported. Set it to 0.");
  model.enter("model.rotary_emb");
  Value rotary =
      model.rotaryTable(readRopeFrequencies(config, llama.headSize.extent));
  model.enter("model.embed_tokens");
  Value table = model.matrix("model.embed_tokens", llama.vocab, llama.embed,
                             llama.isTied ? "lm_head" : "");
  Value x = model.embed(table, readPaddingIndex(config, llama.vocab.extent));

  for (int64_t index = 0; index < llama.layers; ++index) {
    std::string layer = fmt::format("model.layers.{}", index);
    model.enter(layer + ".self_attn");
    Value normed = model.rmsNorm(layer + ".input_layernorm", x, llama.epsilon);
    x = model.add(x,
                  llama.attention(model, layer + ".self_attn", normed, rotary));
    model.enter(layer + ".mlp");
    normed =
        model.rmsNorm(layer + ".post_attention_layernorm", x, llama.epsilon);
    x = model.add(x, llama.feedForward(model, layer + ".mlp", normed));
  }

  model.enter("lm_head");
  return {model.rmsNorm("model.norm", x, llama.epsilon), llama.vocab,
          llama.embed, llama.isTied ? table : Value(), "Llama"};
}

} // namespace spcc::import
