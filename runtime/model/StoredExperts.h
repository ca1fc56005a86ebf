// A layer's experts in a checkpoint: fused, or a tensor for each part of each.

#ifndef SPRUN_MODEL_STOREDEXPERTS_H
#define SPRUN_MODEL_STOREDEXPERTS_H

#include "model/FoundTensors.h"
#include "plan/ExpertLayout.h"

namespace sprun {

class StoredExperts {
public:
  /// Takes the parameter's tensors out of `found`, if that has any. Throws if
  /// some are missing or do not fit.
  static std::optional<StoredExperts>
  claim(const Parameter &parameter, bool wasImported, FoundTensors &found);

  /// The parameter's values from row-major index `start` on. It touches no
  /// other expert's bytes.
  void read(int64_t start, std::span<float> values) const;

  /// The layout that an export keeps.
  ExpertLayout layout;
  /// The one that is fused, or the parts in the parameter's order.
  std::vector<FoundTensor> tensors;
  /// That of the first.
  std::string name;

private:
  explicit StoredExperts(const Parameter &parameter)
      : layout(parameter), fused(parameter) {}

  bool claimFused(const std::string &spelling, FoundTensors &found);
  bool claimByExpert(std::vector<std::string> names, FoundTensors &found);

  /// It differs from `layout` for MXFP4, which is never transposed.
  ExpertLayout fused;
};

} // namespace sprun

#endif // SPRUN_MODEL_STOREDEXPERTS_H
