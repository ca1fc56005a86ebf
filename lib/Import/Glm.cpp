// GLM-4.5 has dense first layers, and then experts beside a shared one. Its
// router chooses by a sigmoid plus a stored bias. RoPE turns half of each head.

#include "Mixture.h"

using spcc::graph::Scalar;

namespace spcc::import {
namespace {

struct Glm4Moe : Mixture {
  Glm4Moe(Config &config, ModelBuilder &model)
      : Mixture(
            config, model,
            {.vocab = 151552,
             .mlp = 10944,
             .layers = 46,
             .heads = 96,
             .kvHeads = 8,
             .epsilon = 1e-5,
             .rope = {.positions = 131072, .mayBePartial = true, .share = 0.5}},
            {.expertsKey = "num_local_experts|n_routed_experts",
             .experts = 128,
             .chosen = 8,
             .width = 1408}) {
    hasQkvBias = config.flag("attention_bias", false);
    normalises = config.flag("norm_topk_prob", true);
    int64_t dense =
        config.optionalInteger("first_k_dense_replace", 1).value_or(1);
    std::fill_n(isDense.begin(), std::clamp<int64_t>(dense, 0, layers), true);
    checkGroups();
    // The layer for multi-token prediction follows the model's own.
    config.carried.push_back(fmt::format("model.layers.{}.", layers));
  }

  void checkGroups() const {
    int64_t size = experts.extent / groups;
    if (experts.extent % groups != 0 || size < 2)
      throw config.refuse(
          "n_group",
          fmt::format("it must divide the {} experts into groups of at least 2",
                      experts.extent));
    if (topGroups > groups || topGroups * size < chosen)
      throw config.refuse("topk_group",
                          fmt::format("it must be at most n_group, and leave a "
                                      "token {} experts to choose",
                                      chosen));
  }

  Value normHeads(const std::string &name, Value x) override {
    return config.flag("use_qk_norm", false) ? norm(name, x) : x;
  }

  Routing route(const std::string &name, Value x) override {
    Value scores = model.map([](Scalar logit) { return sigmoid(logit); },
                             computeLogits(name, x));
    Value bias = model.buffer(name + ".gate.e_score_correction_bias", routes);
    Value choices = model.topK(model.map(std::plus(), scores, bias), chosen,
                               groups, topGroups);
    Value weights = model.take(scores, choices);
    if (normalises)
      weights = model.map(
          [](Scalar weight, Scalar total) { return weight / (total + 1e-20); },
          weights, model.sum(weights));
    if (double factor = config.positive("routed_scaling_factor", 1);
        factor != 1)
      weights =
          model.map([&](Scalar weight) { return weight * factor; }, weights);
    return {choices, weights};
  }

  Value applyExperts(const std::string &name, Value x,
                     Routing routing) override {
    Value routed = Mixture::applyExperts(name, x, routing);
    Dim shared{"mlp",
               width.extent * config.count("n_shared_experts", 1, /*max=*/64)};
    auto project = [&](const char *part, Value input, Dim out, Dim in) {
      return model.linear(name + ".shared_experts." + part, input, out, in,
                          /*hasBias=*/false);
    };
    Value gates = project("gate_proj", x, shared, embed);
    Value values = project("up_proj", x, shared, embed);
    return model.add(routed,
                     project("down_proj", gate(gates, values), embed, shared));
  }

  const int64_t groups = config.count("n_group", 1, /*max=*/32),
                topGroups = config.count("topk_group", 1);
};

} // namespace

Decoder buildGlm4Moe(Config &config, ModelBuilder &model) {
  return Glm4Moe(config, model).build();
}

} // namespace spcc::import
