// DeepSeek-V3 and GLM-4.7-Flash have latent attention: Q, K and V come from
// narrow, normed projections. RoPE turns only the end of each head, and that
// part of a key is the same in all heads.

#include "BiasedMixture.h"
#include "support/Json.h"

#include <cmath>

namespace spcc::import {
namespace {

/// What a missing key means.
struct LatentDefaults {
  int64_t queryRank, plainSize, valueSize;
};

/// To `Llama`, a head is only the part that RoPE turns.
LlamaDefaults withRotatedSize(Config &config, LlamaDefaults defaults) {
  defaults.headSize = config.count("qk_rope_head_dim", 64, maxHeadSize);
  if (*defaults.headSize % 2 != 0)
    throw config.refuse("qk_rope_head_dim", "RoPE needs an even size");
  return defaults;
}

class LatentMixture : public BiasedMixture {
public:
  LatentMixture(Config &config, ModelBuilder &model, LlamaDefaults sizes,
                const MixtureDefaults &mixture, const RouterDefaults &router,
                const LatentDefaults &latent)
      : BiasedMixture(config, model, withRotatedSize(config, std::move(sizes)),
                      mixture, router),
        plainSize(readEvenSize("qk_nope_head_dim", latent.plainSize)),
        valueSize(readEvenSize("v_head_dim", latent.valueSize)),
        keySize(plainSize + headSize.extent),
        keyRank(config.count("kv_lora_rank", 512)),
        isInterleaved(config.flag("rope_interleave?", true)) {
    readAttentionBias();
    if (config.optionalInteger("q_lora_rank?", latent.queryRank))
      queryRank = config.count("q_lora_rank", latent.queryRank);
    if (headSize.extent != defaults.headSize)
      throw config.refuse("head_dim", "it must equal qk_rope_head_dim");
    if (kvHeads.extent != heads.extent)
      throw config.refuse("num_key_value_heads",
                          "latent attention has a KV head for each query head");
    if (valueSize > keySize)
      throw config.refuse(
          "v_head_dim",
          fmt::format("values may be no wider than keys, which have {}",
                      keySize));
    // transformers ignores these three, but DeepSeek's own code obeys them.
    config.choice("scoring_func", "sigmoid", {"sigmoid"});
    config.choice("topk_method", "noaux_tc", {"noaux_tc"});
    config.count("moe_layer_freq", 1, /*max=*/1);
  }

private:
  int64_t readEvenSize(const char *key, int64_t fallback) const {
    int64_t size = config.count(key, fallback, maxHeadSize);
    if (size % 2 != 0)
      throw config.refuse(key, "it must be even");
    return size;
  }

  /// These norms ignore rms_norm_eps.
  Value normLatent(const std::string &name, Value x) {
    return model.rmsNorm(name, x, /*epsilon=*/1e-6);
  }

  Value expand(const std::string &name, Value x, int64_t size, Dim from) {
    return model.linear(name, x, {heads, {"head_size", size}}, from,
                        /*hasBias=*/false);
  }

  Value projectQueries(const std::string &name, Value x) {
    if (!queryRank)
      return expand(name + ".q_proj", x, keySize, embed);
    Dim latent{"latent", *queryRank};
    x = model.linear(name + ".q_a_proj", x, latent, embed, hasQkvBias);
    return expand(name + ".q_b_proj", normLatent(name + ".q_a_layernorm", x),
                  keySize, latent);
  }

  Value rotateEnds(Value query, Value table) {
    if (isInterleaved)
      return model.rope(query, table, isInterleaved);
    auto parts = model.split(query, {plainSize, headSize.extent});
    return model.concat({parts[0], model.rope(parts[1], table)});
  }

  Value attention(const Layer &layer, Value x) override {
    std::string name = layer.name + ".self_attn";
    Value table = rotaryTableOf(layer);
    Value query = rotateEnds(projectQueries(name, x), table);

    auto compressed =
        model.split(model.linear(name + ".kv_a_proj_with_mqa", x,
                                 Dim{"latent", keyRank + headSize.extent},
                                 embed, hasQkvBias),
                    {keyRank, headSize.extent});
    Value rotated =
        model.rope(model.regroup(compressed[1], {1, headSize.extent}), table,
                   isInterleaved);
    auto keysAndValues =
        model.split(expand(name + ".kv_b_proj",
                           normLatent(name + ".kv_a_layernorm", compressed[0]),
                           plainSize + valueSize, {"latent", keyRank}),
                    {plainSize, valueSize});
    Value key = model.concat(
        {keysAndValues[0], model.repeatHead(rotated, heads.extent)});

    double scale = readScoreGain(config, defaults.rope) / std::sqrt(keySize);
    x = model.attention(query, key, keysAndValues[1], scale, attentionDropout);
    return model.linear(name + ".o_proj", x, embed,
                        {heads, {"head_size", valueSize}}, hasOutputBias);
  }

  /// A key has `plainSize` elements, and then those that RoPE turns.
  const int64_t plainSize, valueSize, keySize, keyRank;
  const bool isInterleaved;
  /// Without it, one matrix gives the queries.
  std::optional<int64_t> queryRank;
};

struct DeepSeekV3 : LatentMixture {
  DeepSeekV3(Config &config, ModelBuilder &model)
      : LatentMixture(config, model,
                      {.vocab = 129280,
                       .embed = 7168,
                       .mlp = 18432,
                       .layers = 61,
                       .heads = 128,
                       .kvHeads = 128,
                       .rope = {.positions = 4096}},
                      {.experts = 256, .chosen = 8, .width = 2048},
                      {.groups = 8, .topGroups = 4, .factor = 2.5},
                      {.queryRank = 1536, .plainSize = 128, .valueSize = 128}) {
    readDenseLayers(3);
  }
};

struct Glm4MoeLite : LatentMixture {
  Glm4MoeLite(Config &config, ModelBuilder &model)
      : LatentMixture(config, model,
                      {.vocab = 154880,
                       .embed = 2048,
                       .mlp = 10240,
                       .layers = 47,
                       .heads = 20,
                       .kvHeads = 20,
                       .epsilon = 1e-5,
                       .rope = {.positions = 202752}},
                      {.experts = 64, .chosen = 4, .width = 1536},
                      {.factor = 1.8},
                      {.queryRank = 768, .plainSize = 192, .valueSize = 256}) {
    constexpr const char *key = "mlp_layer_types";
    std::vector<std::string> implied(layers, "sparse");
    implied.front() = "dense";
    sprun::Json types = config.read(key, implied);
    if (!types.is_array() || std::ssize(types) != layers ||
        !std::all_of(types.begin(), types.end(), [](const sprun::Json &type) {
          return type == "dense" || type == "sparse";
        }))
      throw config.refuse(
          key,
          fmt::format("it must say dense or sparse for each of the {} layers",
                      layers));
    for (int64_t layer = 0; layer < layers; ++layer)
      isDense[layer] = types[layer] == "dense";

    auto scope = config.readAs(Matters::Never);
    if (!config.peek(key) &&
        config.optionalInteger("first_k_dense_replace", 1) != 1)
      throw config.refuse("first_k_dense_replace",
                          "transformers ignores that in this family. List the "
                          "layers in mlp_layer_types.");
  }
};

} // namespace

Decoder buildDeepSeekV3(Config &config, ModelBuilder &model) {
  return DeepSeekV3(config, model).build();
}

Decoder buildGlm4MoeLite(Config &config, ModelBuilder &model) {
  return Glm4MoeLite(config, model).build();
}

} // namespace spcc::import
