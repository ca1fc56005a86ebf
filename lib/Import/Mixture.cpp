#include "Mixture.h"

#include "support/Json.h"

using mlir::Value;
using spcc::graph::Scalar;

namespace spcc::import {

Mixture::Mixture(Config &config, ModelBuilder &model,
                 LlamaDefaults familyDefaults, const MixtureDefaults &mixture)
    : Llama(config, model, std::move(familyDefaults)),
      experts{"experts",
              config.count(mixture.expertsKey, mixture.experts, maxExperts)},
      routes{"routes", experts.extent},
      width{"mlp", mixture.width
                       ? config.count("moe_intermediate_size", mixture.width)
                       : mlp.extent},
      chosen(config.count("num_experts_per_tok", mixture.chosen)),
      isDense(layers) {
  if (chosen > experts.extent)
    throw config.refuse(
        "num_experts_per_tok",
        fmt::format("it must be at most the number of experts, {}",
                    experts.extent));
}

void Mixture::readDenseLayers() {
  int64_t step = config.count("decoder_sparse_step", 1);
  sprun::Json listed = config.read("mlp_only_layers", sprun::Json::array());
  if (!listed.is_array() || !llvm::all_of(listed, [](const auto &x) {
        return x.is_number_integer();
      }))
    throw config.refuse("mlp_only_layers", "it must list numbers of layers");
  for (int64_t layer = 0; layer < layers; ++layer)
    isDense[layer] =
        (layer + 1) % step != 0 ||
        std::find(listed.begin(), listed.end(), layer) != listed.end();
}

Value Mixture::feedForward(const Layer &layer, Value x) {
  if (isDense[layer.index])
    return Llama::feedForward(layer, x);
  std::string name = layer.name + ".mlp";
  return applyExperts(name, x, route(name, x));
}

Value softmax(ModelBuilder &model, Value logits) {
  Value powers = model.map([](Scalar x, Scalar most) { return exp(x - most); },
                           logits, model.max(logits));
  return model.map(std::divides(), powers, model.sum(powers));
}

Value Mixture::computeLogits(const std::string &name, Value x) {
  return model.linear(name + ".gate", x, routes, embed, /*hasBias=*/false,
                      {.isRouter = true});
}

Mixture::Routing Mixture::route(const std::string &name, Value x) {
  Value logits = computeLogits(name, x), probabilities = softmax(model, logits);
  Value choices = model.topK(logits, chosen);
  model.routerLoss(probabilities, choices);
  // Normalised, the weights are the softmax of the chosen logits alone.
  return {choices, normalises ? softmax(model, model.take(logits, choices))
                              : model.take(probabilities, choices)};
}

std::pair<Value, Value> Mixture::declareExperts(const std::string &name,
                                                const ExpertStorage &gateUp,
                                                const ExpertStorage &down) {
  return {model.expertMatrices(name + ".experts.gate_up_proj", experts,
                               {{"parts", 2}, width}, embed, gateUp),
          model.expertMatrices(name + ".experts.down_proj", experts, embed,
                               width, down)};
}

Value Mixture::applyExperts(const std::string &name, Value x, Routing routing) {
  config.choice("hidden_act", "silu", {"silu", "swish"});
  std::string each = name + ".experts.*.";
  auto [gateUp, down] = declareExperts(
      name, {.byExpert = {each + "gate_proj.weight", each + "up_proj.weight"}},
      {.byExpert = {each + "down_proj.weight"}});
  return model.experts(x, routing.choices, routing.weights,
                       {.gateUp = gateUp, .down = down});
}

} // namespace spcc::import
