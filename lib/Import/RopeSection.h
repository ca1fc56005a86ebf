// Where a config describes RoPE. transformers 4 writes rope_scaling and
// rope_theta. Version 5 writes rope_parameters, which in some families has a
// section for each type of layer.

#ifndef SPCC_LIB_IMPORT_ROPESECTION_H
#define SPCC_LIB_IMPORT_ROPESECTION_H

#include "Config.h"

namespace spcc::import {

/// How a family's config describes one RoPE, and the family's defaults.
struct RopeStyle {
  /// The default of max_position_embeddings.
  int64_t positions;
  double theta = 10000;
  /// transformers 4's key for theta, or null if there is none.
  const char *thetaKey = "rope_theta";
  /// With RoPE by layer type: "full_attention" or "sliding_attention".
  const char *layerType = nullptr;
  /// Whether rope_scaling and --rope-scaling apply to it.
  bool isScaled = true;
  /// Whether the family obeys partial_rotary_factor.
  bool mayBePartial = false;
  /// The default of that key.
  double share = 1;
  /// The default of a family that has original_max_position_embeddings at the
  /// top of its config.
  std::optional<int64_t> originalLength;
  std::vector<llvm::StringRef> types = {"default", "linear", "llama3",
                                        "longrope", "yarn"};
  /// As JSON: the section of a config that has none.
  const char *defaults = "{}";
};

class RopeSection {
public:
  RopeSection(Config &config, RopeStyle style);

  /// Writes --rope-scaling and --rope-theta into the config and its export.
  void applyOverrides();
  bool isScalingOverridden() const;
  bool isThetaOverridden() const;

  /// The section as a whole, and one of its values.
  Key key() const;
  Key key(const char *name) const;

  double real(const char *name, std::optional<double> fallback) const;
  bool flag(const char *name, bool fallback) const;
  double positive(const char *name, std::optional<double> fallback) const;
  std::string type() const;
  /// Gemma 4's kind, whose pairs span the whole head though only some turn.
  bool isProportional() const;
  double theta() const;
  /// The share of a head that is rotated.
  double share() const;
  /// The context length before the scaling.
  double originalLength() const;

  Config &config;
  const RopeStyle style;

private:
  /// The style's defaults, or an empty object if the config has a section.
  nlohmann::json defaults() const;
  std::optional<double> defaultOf(const char *name,
                                  std::optional<double> fallback) const;
  Key thetaKey() const;
  void checkLayout() const;
  nlohmann::json readScalingOption() const;
  /// Leaves nothing in rope_parameters that would win over the older keys.
  void supersedeParameters(const nlohmann::json &theta,
                           const std::string &origin);
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_ROPESECTION_H
