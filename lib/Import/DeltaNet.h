// Gated DeltaNet, the linear attention of Qwen3-Next and Qwen3.5.

#ifndef SPCC_LIB_IMPORT_DELTANET_H
#define SPCC_LIB_IMPORT_DELTANET_H

#include "Config.h"
#include "ModelBuilder.h"

namespace spcc::import {

class DeltaNet {
public:
  using Value = mlir::Value;

  /// How a checkpoint holds the input projections.
  enum class Projections {
    /// in_proj_qkv, in_proj_z, in_proj_b and in_proj_a.
    Apart,
    /// in_proj_qkvz and in_proj_ba, which have all of one key head's rows
    /// together.
    ByKeyHead
  };

  DeltaNet(Config &config, ModelBuilder &model, Dim embed, double epsilon,
           Projections projections);

  /// `name` is that of the module, such as "model.layers.0.linear_attn".
  Value build(const std::string &name, Value x);

private:
  /// All are [heads, size], and the last two have a size of 1.
  struct Inputs {
    Value query, key, value, gate, strength, step;
  };

  Inputs projectApart(const std::string &name, Value x);
  Inputs projectByKeyHead(const std::string &name, Value x);
  /// Where the channels of Q, K or V, in that order, lie among those of all.
  Storage locateChannels(int64_t index) const;
  Value normAndGate(const std::string &name, Value x, Value gate);

  ModelBuilder &model;
  const Projections projections;
  const Dim embed, keyHeads, heads, keySize, valueSize;
  const int64_t taps;
  const double epsilon;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_DELTANET_H
