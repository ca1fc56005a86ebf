// OLMo 3 is Llama with its norms after each branch, norms across all the heads
// of Q and of K, and windows in three layers of four. Only its layers of full
// attention have scaled RoPE.

#include "Llama.h"

namespace spcc::import {
namespace {

struct Olmo3 : Llama {
  // transformers gives rope_theta to the layers of full attention alone.
  Olmo3(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.vocab = 50304,
               .paddingIndex = 1,
               .epsilon = 1e-5,
               .rope = {.positions = 2048,
                        .theta = 5e5,
                        .layerType = "full_attention"},
               .slidingRope = RopeStyle{.positions = 2048,
                                        .theta = 5e5,
                                        .thetaKey = nullptr,
                                        .layerType = "sliding_attention",
                                        .isScaled = false}}) {
    readAttentionBias();
    windows = readWindows(config, layers, readWindowSize(config, 4096),
                          [](int64_t layer) { return layer % 4 != 3; });
  }

  Value buildLayer(const Layer &layer, Value x) override {
    const std::string &name = layer.name;
    model.enter(name + ".self_attn");
    x = addBranch(
        x, norm(name + ".post_attention_layernorm", attention(layer, x)));
    model.enter(name + ".mlp");
    return addBranch(
        x, norm(name + ".post_feedforward_layernorm", feedForward(layer, x)));
  }

  Value normHeads(const std::string &name, Value x) override {
    int64_t count = graph::tensorType(x).getDimSize(graph::headDim);
    Value joined = model.regroup(x, {count * headSize.extent});
    return model.regroup(norm(name, joined), {count, headSize.extent});
  }
};

} // namespace

Decoder buildOlmo3(Config &config, ModelBuilder &model) {
  return Olmo3(config, model).build();
}

} // namespace spcc::import
