// Phi-3 and Phi-4 are Llama with Q, K and V in one stored matrix, and gate and
// up in another. Some have LongRoPE, or rotate only a part of each head.

#include "Llama.h"

namespace spcc::import {
namespace {

struct Phi3 : Llama {
  Phi3(Config &config, ModelBuilder &model)
      : Llama(config, model,
              {.vocab = 32064,
               .embed = 3072,
               .mlp = 8192,
               .paddingIndex = 32000,
               .epsilon = 1e-5,
               .rope = {.positions = 4096,
                        .mayBePartial = true,
                        .originalLength = 4096,
                        .types = {"default", "longrope"}}}) {
    windows.assign(layers, readWindowSize(config, std::nullopt));
  }

  Value addBranch(Value x, Value branch) override {
    return model.add(
        x, model.dropout(branch, readDropout(config, "resid_pdrop", 0)));
  }

  Qkv projectHeads(const std::string &name, Value x) override {
    auto project = [&](int64_t firstHead, Dim count) {
      return model.linear(name + ".qkv_proj", x, {count, headSize}, embed,
                          /*hasBias=*/false,
                          {.part = firstHead,
                           .span = count.extent,
                           .parts = heads.extent + 2 * kvHeads.extent});
    };
    return {project(0, heads), project(heads.extent, kvHeads),
            project(heads.extent + kvHeads.extent, kvHeads)};
  }

  std::pair<Value, Value> projectUp(const std::string &name, Value x) override {
    auto project = [&](int64_t part) {
      return model.linear(name + ".gate_up_proj", x, mlp, embed,
                          /*hasBias=*/false, {.part = part, .parts = 2});
    };
    return {project(0), project(1)};
  }
};

} // namespace

Decoder buildPhi3(Config &config, ModelBuilder &model) {
  return Phi3(config, model).build();
}

} // namespace spcc::import
