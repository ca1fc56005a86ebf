#include "BiasedMixture.h"

using mlir::Value;
using spcc::graph::Scalar;

namespace spcc::import {

static MixtureDefaults withRoutedExpertsKey(MixtureDefaults mixture) {
  mixture.expertsKey = "num_local_experts|n_routed_experts";
  return mixture;
}

BiasedMixture::BiasedMixture(Config &config, ModelBuilder &model,
                             LlamaDefaults familyDefaults,
                             MixtureDefaults mixture,
                             const RouterDefaults &router)
    : Mixture(config, model, std::move(familyDefaults),
              withRoutedExpertsKey(mixture)),
      groups(config.count("n_group", router.groups, /*max=*/32)),
      topGroups(config.count("topk_group", router.topGroups)),
      factor(config.positive("routed_scaling_factor", router.factor)) {
  normalises = config.flag("norm_topk_prob", true);
  checkGroups();
  // The layers for multi-token prediction follow the model's own.
  auto scope = config.readAs(Matters::Never);
  int64_t extra =
      config.optionalInteger("num_nextn_predict_layers|num_mtp_layers")
          .value_or(1);
  for (int64_t index = 0; index < std::clamp<int64_t>(extra, 1, maxLayers);
       ++index)
    config.carried.push_back(fmt::format("model.layers.{}.", layers + index));
}

void BiasedMixture::readDenseLayers(int64_t fallback) {
  int64_t dense = config.optionalInteger("first_k_dense_replace", fallback)
                      .value_or(fallback);
  std::fill_n(isDense.begin(), std::clamp<int64_t>(dense, 0, layers), true);
}

void BiasedMixture::checkGroups() const {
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

Mixture::Routing BiasedMixture::route(const std::string &name, Value x) {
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
  if (factor != 1)
    weights =
        model.map([&](Scalar weight) { return weight * factor; }, weights);
  return {choices, weights};
}

Value BiasedMixture::applyExperts(const std::string &name, Value x,
                                  Routing routing) {
  Value routed = Mixture::applyExperts(name, x, routing);
  Dim shared{"mlp",
             width.extent * config.count("n_shared_experts", 1, /*max=*/64)};
  return model.add(routed, gatedMlp(name + ".shared_experts", x, shared));
}

} // namespace spcc::import
