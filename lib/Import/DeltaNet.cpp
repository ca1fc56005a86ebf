#include "DeltaNet.h"

#include "Readers.h"
#include "schema/RecurrentLayout.h"

#include <cmath>

using mlir::Value;
using spcc::graph::Scalar;

namespace spcc::import {

/// log(1 + eˣ). Each branch is exact where it is taken, and has the right slope
/// at 0.
static Scalar softplus(Scalar x) {
  Scalar isPositive = x > 0;
  Scalar rest = log1p(exp(select(isPositive, -x, x)));
  return select(isPositive, x, 0) + rest;
}

DeltaNet::DeltaNet(Config &config, ModelBuilder &model, Dim embed,
                   double epsilon, Projections projections)
    : model(model), projections(projections), embed(embed),
      keyHeads{"kv_heads", config.count("linear_num_key_heads", 16, maxHeads)},
      heads{"heads", config.count("linear_num_value_heads", 32, maxHeads)},
      keySize{"head_size",
              config.count("linear_key_head_dim", 128, maxHeadSize)},
      valueSize{"head_size",
                config.count("linear_value_head_dim", 128, maxHeadSize)},
      taps(config.count("linear_conv_kernel_dim", 4, sprun::maxConvTaps)),
      epsilon(epsilon) {
  config.choice("hidden_act", "silu", {"silu", "swish"});
  if (heads.extent % keyHeads.extent != 0)
    throw config.refuse(
        "linear_num_key_heads",
        fmt::format("it must divide linear_num_value_heads, {}", heads.extent));
}

Storage DeltaNet::locateChannels(int64_t index) const {
  int64_t keys = keyHeads.extent * keySize.extent,
          values = heads.extent * valueSize.extent;
  return {.part = index * keys,
          .span = index < 2 ? keys : values,
          .parts = 2 * keys + values};
}

DeltaNet::Inputs DeltaNet::projectApart(const std::string &name, Value x) {
  auto project = [&](const char *part, llvm::ArrayRef<Dim> out,
                     const Storage &storage = {}) {
    return model.linear(name + ".in_proj_" + part, x, out, embed,
                        /*hasBias=*/false, storage);
  };
  // With one dimension, these two get a GEMM of their own, and so leave the
  // rows of the others aligned.
  auto projectGate = [&](const char *part) {
    return model.regroup(project(part, heads), {heads.extent, 1});
  };
  return {project("qkv", {keyHeads, keySize}, locateChannels(0)),
          project("qkv", {keyHeads, keySize}, locateChannels(1)),
          project("qkv", {heads, valueSize}, locateChannels(2)),
          project("z", {heads, valueSize}),
          projectGate("b"),
          projectGate("a")};
}

DeltaNet::Inputs DeltaNet::projectByKeyHead(const std::string &name, Value x) {
  Dim groups{"heads", keyHeads.extent};
  int64_t sharing = heads.extent / keyHeads.extent,
          values = sharing * valueSize.extent;
  auto project = [&](const char *part, llvm::ArrayRef<Dim> out) {
    return model.linear(name + ".in_proj_" + part, x, out, embed,
                        /*hasBias=*/false);
  };
  auto wide = model.split(
      project("qkvz", {groups, {"parts", 2 * (keySize.extent + values)}}),
      {keySize.extent, keySize.extent, values, values});
  auto narrow = model.split(project("ba", {groups, {"parts", 2 * sharing}}),
                            {sharing, sharing});
  return {wide[0],
          wide[1],
          model.regroup(wide[2], {heads.extent, valueSize.extent}),
          model.regroup(wide[3], {heads.extent, valueSize.extent}),
          model.regroup(narrow[0], {heads.extent, 1}),
          model.regroup(narrow[1], {heads.extent, 1})};
}

/// As maps, the norm and the gate become one kernel.
Value DeltaNet::normAndGate(const std::string &name, Value x, Value gate) {
  Value weight = model.normWeight(name, x);
  Value squares = model.sum(model.map([](Scalar y) { return y * y; }, x));
  return model.map(
      [&](Scalar y, Scalar total, Scalar w, Scalar z) {
        Scalar normed =
            y * rsqrt(total / static_cast<double>(valueSize.extent) + epsilon);
        Scalar weighted = normed * w;
        return weighted * silu(z);
      },
      x, squares, weight, gate);
}

Value DeltaNet::build(const std::string &name, Value x) {
  Inputs in = projections == Projections::Apart ? projectApart(name, x)
                                                : projectByKeyHead(name, x);
  // transformers draws each rate from 0 to 16.
  Value logRates = model.headScalars(name + ".A_log", heads, std::log(8));
  Value offsets = model.headScalars(name + ".dt_bias", heads, 1);
  Value decay = model.map(
      [](Scalar step, Scalar logRate, Scalar offset) {
        Scalar time = softplus(step + offset);
        return -exp(logRate) * time;
      },
      in.step, logRates, offsets);
  Value strength = model.map([](Scalar b) { return sigmoid(b); }, in.strength);
  auto filter = [&](int64_t index, Dim count, Dim size) {
    return model.filters(name + ".conv1d", count.extent, size.extent, taps,
                         locateChannels(index));
  };
  Value queryFilters = filter(0, keyHeads, keySize);
  Value keyFilters = filter(1, keyHeads, keySize);
  Value valueFilters = filter(2, heads, valueSize);
  x = model.deltaRule({in.query, queryFilters}, {in.key, keyFilters},
                      {in.value, valueFilters}, decay, strength);
  return model.linear(name + ".out_proj",
                      normAndGate(name + ".norm", x, in.gate), embed,
                      {heads, valueSize}, /*hasBias=*/false);
}

} // namespace spcc::import
