#include "Llama.h"

#include <cmath>

using mlir::Value;

namespace spcc::import {
namespace {

/// A missing key takes the family's default, but null means as many KV heads as
/// query heads.
int64_t readKvHeads(Config &config, std::optional<int64_t> fallback,
                    int64_t heads) {
  constexpr const char *key = "num_key_value_heads";
  bool isMissing = !config.peek("num_key_value_heads?");
  int64_t count =
      config.count(key, isMissing ? fallback.value_or(heads) : heads);
  if (heads % count != 0)
    throw config.refuse(
        key, fmt::format("it must divide num_attention_heads, {}", heads));
  return count;
}

int64_t readHeadSize(Config &config, int64_t fallback) {
  int64_t size = config.count("head_dim", fallback, maxHeadSize);
  if (size % 2 != 0)
    throw config.refuse(
        {"head_dim", "hidden_size"},
        fmt::format("RoPE needs an even head size, not {}", size));
  return size;
}

struct LlamaWithBiases : Llama {
  LlamaWithBiases(Config &config, ModelBuilder &model)
      : Llama(config, model, {}) {
    readAttentionBias();
    hasMlpBias = config.flag("mlp_bias", false);
  }
};

} // namespace

Llama::Llama(Config &config, ModelBuilder &model, LlamaDefaults familyDefaults)
    : config(config), model(model), defaults(std::move(familyDefaults)),
      vocab(readVocabulary(config, defaults.vocab)),
      embed{"embed", config.count("hidden_size", defaults.embed)},
      mlp{"mlp", config.count("intermediate_size", defaults.mlp)},
      heads{"heads",
            config.count("num_attention_heads", defaults.heads, maxHeads)},
      kvHeads{"kv_heads", readKvHeads(config, defaults.kvHeads, heads.extent)},
      headSize{"head_size",
               readHeadSize(config, defaults.headSize.value_or(embed.extent /
                                                               heads.extent))},
      layers(config.count("num_hidden_layers", defaults.layers, maxLayers)),
      epsilon(config.real(defaults.epsilonKey, defaults.epsilon)),
      attentionDropout(readDropout(config, "attention_dropout", 0)),
      windows(layers), scoreScale(1 / std::sqrt(headSize.extent)) {}

void Llama::readAttentionBias() {
  hasQkvBias = hasOutputBias = config.flag("attention_bias", false);
}

Decoder Llama::build() {
  model.enter("model.rotary_emb");
  auto buildTable = [&](const RopeStyle &style) {
    return model.rotaryTable(readRope(config, ropeHeadSize(style), style));
  };
  if (defaults.slidingRope)
    slidingRotaryTable = buildTable(*defaults.slidingRope);
  fullRotaryTable = buildTable(defaults.rope);

  bool isTied = config.flag("tie_word_embeddings", defaults.isTied);
  model.enter("model.embed_tokens");
  Value table = model.matrix("model.embed_tokens", vocab, embed,
                             {.alias = isTied ? "lm_head" : ""});
  Value x = embedTokens(table);
  for (int64_t index = 0; index < layers; ++index)
    x = buildLayer({index, fmt::format("model.layers.{}", index)}, x);
  model.enter("lm_head");
  return {norm(defaults.finalNorm, x), vocab, embed, isTied ? table : Value()};
}

Value Llama::embedTokens(Value table) {
  return model.embed(table, graph::InputRole::Tokens,
                     readPaddingIndex(config, vocab, defaults.paddingIndex));
}

Value Llama::buildLayer(const Layer &layer, Value x) {
  model.enter(layer.name + ".self_attn");
  x = addBranch(x, attention(layer, norm(layer.name + ".input_layernorm", x)));
  model.enter(layer.name + ".mlp");
  return addBranch(
      x, feedForward(layer, norm(layer.name + ".post_attention_layernorm", x)));
}

Value Llama::addBranch(Value x, Value branch) { return model.add(x, branch); }

Value Llama::norm(const std::string &name, Value x) {
  return model.rmsNorm(name, x, epsilon);
}

Value Llama::attention(const Layer &layer, Value x) {
  std::string name = layer.name + ".self_attn";
  Qkv qkv = projectHeads(name, x);
  qkv.query = normHeads(name + ".q_norm", qkv.query);
  qkv.key = normHeads(name + ".k_norm", qkv.key);
  qkv = encodePositions(layer, qkv);
  x = model.attention(qkv.query, qkv.key, qkv.value, scoreScale,
                      attentionDropout, windows[layer.index], scoreCap,
                      findSinks(name));
  return projectOutput(name, x);
}

Value Llama::projectOutput(const std::string &name, Value x) {
  return model.linear(name + ".o_proj", x, embed, {heads, headSize},
                      hasOutputBias);
}

Llama::Qkv Llama::projectHeads(const std::string &name, Value x) {
  auto project = [&](const char *part, Dim count) {
    return model.linear(name + part, x, {count, headSize}, embed, hasQkvBias);
  };
  return {project(".q_proj", heads), project(".k_proj", kvHeads),
          project(".v_proj", kvHeads)};
}

Value Llama::normHeads(const std::string &, Value x) { return x; }

Value Llama::rotaryTableOf(const Layer &layer) const {
  return slidingRotaryTable && windows[layer.index] > 0 ? slidingRotaryTable
                                                        : fullRotaryTable;
}

Llama::Qkv Llama::encodePositions(const Layer &layer, Qkv qkv) {
  Value table = rotaryTableOf(layer);
  return {model.rope(qkv.query, table), model.rope(qkv.key, table), qkv.value};
}

Value Llama::findSinks(const std::string &) { return {}; }

Value Llama::feedForward(const Layer &layer, Value x) {
  std::string name = layer.name + ".mlp";
  auto [gates, values] = projectUp(name, x);
  return model.linear(name + ".down_proj", gate(gates, values), embed, mlp,
                      hasMlpBias);
}

std::pair<Value, Value> Llama::projectUp(const std::string &name, Value x) {
  return {model.linear(name + ".gate_proj", x, mlp, embed, hasMlpBias),
          model.linear(name + ".up_proj", x, mlp, embed, hasMlpBias)};
}

Value Llama::gate(Value gate, Value up) {
  config.choice("hidden_act", "silu", {"silu", "swish"});
  return model.swiGlu(gate, up);
}

Value Llama::normWithOffset(const std::string &name, Value x) {
  Value offsets = model.normWeight(name, x, /*mean=*/0);
  return model.rmsNorm(
      x, model.map([](graph::Scalar w) { return 1 + w; }, offsets), epsilon);
}

Value Llama::gatedMlp(const std::string &name, Value x, Dim width,
                      std::array<const char *, 3> parts) {
  auto project = [&](const char *part, Value input, Dim out, Dim in) {
    return model.linear(name + "." + part, input, out, in, /*hasBias=*/false);
  };
  Value gates = project(parts[0], x, width, embed);
  Value values = project(parts[1], x, width, embed);
  return project(parts[2], gate(gates, values), embed, width);
}

Decoder buildLlama(Config &config, ModelBuilder &model) {
  return LlamaWithBiases(config, model).build();
}

} // namespace spcc::import
