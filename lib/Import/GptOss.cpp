// gpt-oss has attention sinks, a window in every other layer, biases
// everywhere, and experts with a clamped GLU.

#include "Mixture.h"

namespace spcc::import {
namespace {

struct GptOss : Mixture {
  /// transformers has these as constants, whatever the config says.
  static constexpr double limit = 7, alpha = 1.702;

  GptOss(Config &config, ModelBuilder &model)
      : Mixture(config, model,
                {.vocab = 201088,
                 .embed = 2880,
                 .mlp = 2880,
                 .layers = 36,
                 .heads = 64,
                 .kvHeads = 8,
                 .headSize = 64,
                 .epsilon = 1e-5,
                 .rope = {.positions = 131072, .theta = 150000, .defaults = R"({
                   "rope_type": "yarn", "factor": 32, "truncate": false,
                   "original_max_position_embeddings": 4096})"}},
                {.experts = 128, .chosen = 4}) {
    hasQkvBias = hasOutputBias = config.flag("attention_bias", true);
    windows = readWindows(config, layers, readWindowSize(config, 128),
                          [](int64_t layer) { return layer % 2 == 0; });
    if (config.real("swiglu_limit", limit) != limit)
      throw config.refuse(
          "swiglu_limit",
          "transformers clamps at 7 whatever it is, so it must be 7");
  }

  Value findSinks(const std::string &name) override {
    return model.vector(name + ".sinks", {"sinks", heads.extent});
  }

  Value computeLogits(const std::string &name, Value x) override {
    return model.linear(name + ".router", x, routes, embed, /*hasBias=*/true,
                        {.isRouter = true});
  }

  Value applyExperts(const std::string &name, Value x,
                     Routing routing) override {
    auto [gateUp, down] =
        declareExperts(name, {.isTransposed = true, .isInterleaved = true},
                       {.isTransposed = true});
    return model.experts(x, routing.choices, routing.weights,
                         {.gateUp = gateUp,
                          .down = down,
                          .gateUpBias = model.expertBiases(
                              name + ".experts.gate_up_proj_bias", experts,
                              {{"parts", 2}, width}, {.isInterleaved = true}),
                          .downBias = model.expertBiases(
                              name + ".experts.down_proj_bias", experts, embed),
                          .limit = limit,
                          .alpha = alpha});
  }
};

} // namespace

Decoder buildGptOss(Config &config, ModelBuilder &model) {
  return GptOss(config, model).build();
}

} // namespace spcc::import
