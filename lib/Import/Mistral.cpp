// Mistral is Llama with a sliding window. With layer_types, transformers calls
// it Ministral. Ministral 3 has YaRN by default, and scales queries by
// position. Mixtral is Mistral with experts.

#include "Mixture.h"

namespace spcc::import {
namespace {

struct Mistral : Llama {
  Mistral(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.mlp = 14336, .kvHeads = 8, .rope = {.positions = 131072}}) {
    windows = readWindows(config, layers, readWindowSize(config, 4096),
                          [](int64_t) { return true; });
  }
};

struct Ministral3 : Llama {
  Ministral3(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.vocab = 131072,
               .mlp = 14336,
               .layers = 34,
               .kvHeads = 8,
               .headSize = 128,
               .paddingIndex = 11,
               .epsilon = 1e-5,
               .rope = {.positions = 262144, .defaults = R"({
                 "rope_type": "yarn", "rope_theta": 1e6, "factor": 16,
                 "original_max_position_embeddings": 16384, "mscale": 1,
                 "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1})"}}) {
    windows.assign(layers, readWindowSize(config, std::nullopt));
  }

  /// A query grows with the number of original context lengths before it.
  Qkv encodePositions(const Layer &layer, Qkv qkv) override {
    RopeSection section(config, defaults.rope);
    auto scope = config.readAs(section.isScalingOverridden() ? Matters::Never
                                                             : Matters::Always);
    double beta = section.real("llama_4_scaling_beta", std::nullopt);
    double length = section.type() == "yarn"
                        ? section.originalLength()
                        : section.positive("original_max_position_embeddings",
                                           std::nullopt);
    qkv = Llama::encodePositions(layer, qkv);
    qkv.query = model.map(
        [&](graph::Scalar query, graph::Scalar position) {
          return query * (1 + beta * log(1 + floor(position / length)));
        },
        qkv.query, model.positions());
    return qkv;
  }
};

struct Mixtral : Mixture {
  Mixtral(Config &config, ModelBuilder &model)
      : Mixture(config, model,
                {.mlp = 14336,
                 .kvHeads = 8,
                 .epsilon = 1e-5,
                 .rope = {.positions = 131072, .theta = 1e6}},
                {.experts = 8, .chosen = 2}) {
    windows.assign(layers, readWindowSize(config, std::nullopt));
    auto scope = config.readAs(Matters::InTraining);
    if (config.real("router_jitter_noise", 0) > 0)
      throw config.refuse(
          "router_jitter_noise",
          "noise on a router's input is not supported. Set it to 0.");
  }

  /// The block's name in checkpoints.
  static std::string storedName(llvm::StringRef name) {
    return (name.rsplit('.').first + ".block_sparse_moe").str();
  }

  Value computeLogits(const std::string &name, Value x) override {
    return model.linear(
        name + ".gate", x, routes, embed, /*hasBias=*/false,
        {.alias = storedName(name) + ".gate", .isRouter = true});
  }

  Value applyExperts(const std::string &name, Value x,
                     Routing routing) override {
    config.choice("hidden_act", "silu", {"silu", "swish"});
    std::string stored = storedName(name) + ".experts.",
                own = name + ".experts.";
    auto [gateUp, down] = declareExperts(
        name,
        {.alias = stored + "gate_up_proj",
         .byExpert = {stored + "*.w1.weight", stored + "*.w3.weight",
                      own + "*.w1.weight", own + "*.w3.weight"}},
        {.alias = stored + "down_proj",
         .byExpert = {stored + "*.w2.weight", own + "*.w2.weight"}});
    return model.experts(x, routing.choices, routing.weights,
                         {.gateUp = gateUp, .down = down});
  }
};

} // namespace

Decoder buildMixtral(Config &config, ModelBuilder &model) {
  return Mixtral(config, model).build();
}

Decoder buildMistral(Config &config, ModelBuilder &model) {
  return Mistral(config, model).build();
}

Decoder buildMinistral3(Config &config, ModelBuilder &model) {
  return Ministral3(config, model).build();
}

} // namespace spcc::import
