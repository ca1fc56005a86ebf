// DeepSeek-V3's mixture of experts, which GLM shares. The router chooses by a
// sigmoid plus a stored bias, within groups, and a shared expert takes every
// token.

#ifndef SPCC_LIB_IMPORT_BIASEDMIXTURE_H
#define SPCC_LIB_IMPORT_BIASEDMIXTURE_H

#include "Mixture.h"

namespace spcc::import {

/// What the absence of n_group, topk_group and routed_scaling_factor means.
struct RouterDefaults {
  int64_t groups = 1, topGroups = 1;
  double factor = 1;
};

class BiasedMixture : public Mixture {
public:
  BiasedMixture(Config &config, ModelBuilder &model,
                LlamaDefaults familyDefaults, MixtureDefaults mixture,
                const RouterDefaults &router);

protected:
  Routing route(const std::string &name, Value x) override;
  Value applyExperts(const std::string &name, Value x,
                     Routing routing) override;

  /// Makes the first layers dense, as first_k_dense_replace says.
  void readDenseLayers(int64_t fallback);

private:
  void checkGroups() const;

  const int64_t groups, topGroups;
  const double factor;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_BIASEDMIXTURE_H
