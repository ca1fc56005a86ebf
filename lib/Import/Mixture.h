// Llama with a mixture of experts in place of its MLP.

#ifndef SPCC_LIB_IMPORT_MIXTURE_H
#define SPCC_LIB_IMPORT_MIXTURE_H

#include "Llama.h"

namespace spcc::import {

constexpr int64_t maxExperts = 4096;

/// A family's keys, and what their absence means.
struct MixtureDefaults {
  const char *expertsKey = "num_local_experts|num_experts";
  int64_t experts, chosen;
  /// That of moe_intermediate_size. Without it, an expert has the MLP's width.
  std::optional<int64_t> width;
};

class Mixture : public Llama {
public:
  Mixture(Config &config, ModelBuilder &model, LlamaDefaults familyDefaults,
          const MixtureDefaults &mixture);

protected:
  struct Routing {
    Value choices, weights;
  };

  Value feedForward(const Layer &layer, Value x) override;

  // A `name` is that of the whole block, such as "model.layers.3.mlp".

  /// Takes the experts with the greatest softmax, which is also their weight.
  virtual Routing route(const std::string &name, Value x);
  virtual Value computeLogits(const std::string &name, Value x);
  virtual Value applyExperts(const std::string &name, Value x, Routing routing);

  /// Sets `isDense` from the keys that Qwen's configs have for it.
  void readDenseLayers();
  /// The matrices of gate and up, and those of down.
  std::pair<Value, Value> declareExperts(const std::string &name,
                                         const ExpertStorage &gateUp,
                                         const ExpertStorage &down);

  const Dim experts, routes, width;
  /// How many experts each token goes to.
  const int64_t chosen;

  // A subclass's constructor may change these.

  /// Whether each layer has a plain MLP.
  std::vector<bool> isDense;
  /// Whether a token's weights add up to 1.
  bool normalises = true;
};

/// Over the last dimension.
mlir::Value softmax(ModelBuilder &model, mlir::Value logits);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_MIXTURE_H
