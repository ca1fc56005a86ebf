// SmolLM3 is Llama with some layers that have no RoPE.

#include "Llama.h"
#include "support/Json.h"

namespace spcc::import {
namespace {

struct SmolLm3 : Llama {
  SmolLm3(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.vocab = 128256,
               .embed = 2048,
               .layers = 36,
               .heads = 16,
               .kvHeads = 4,
               .paddingIndex = 128004,
               .isTied = true,
               .rope = {.positions = 32768, .theta = 2e6}}) {
    readAttentionBias();
    hasMlpBias = config.flag("mlp_bias", false);
    readRopeLayers();
    bool slides = config.flag("use_sliding_window", false);
    windows =
        readWindows(config, layers, readWindowSize(config, std::nullopt),
                    [&](int64_t layer) { return slides && !hasRope[layer]; });
  }

  /// Despite its name, no_rope_layers has a 1 for each layer that has RoPE.
  void readRopeLayers() {
    int64_t interval = config.count("no_rope_layer_interval", 4);
    for (int64_t layer = 1; layer <= layers; ++layer)
      hasRope.push_back(layer % interval != 0);
    sprun::Json given = config.read("no_rope_layers", hasRope);
    if (!given.is_array() || std::ssize(given) < layers ||
        !llvm::all_of(given, [](const auto &x) { return x == 0 || x == 1; }))
      throw config.refuse("no_rope_layers",
                          "it must list a 0 or a 1 for each layer");
    given.get_to(hasRope);
  }

  Qkv encodePositions(const Layer &layer, Qkv qkv) override {
    return hasRope[layer.index] ? Llama::encodePositions(layer, qkv) : qkv;
  }

  std::vector<int> hasRope;
};

} // namespace

Decoder buildSmolLm3(Config &config, ModelBuilder &model) {
  return SmolLm3(config, model).build();
}

} // namespace spcc::import
