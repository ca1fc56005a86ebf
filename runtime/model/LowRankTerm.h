// What an adapter adds to its tensor when the two are merged.

#ifndef SPRUN_MODEL_LOWRANKTERM_H
#define SPRUN_MODEL_LOWRANKTERM_H

#include "plan/StoredTensors.h"

#include <span>

namespace sprun {

/// B A, times LoRA's scale. Each expert has its own.
class LowRankTerm {
public:
  /// `down` and `up` are the elements of the adapter's two tensors.
  LowRankTerm(const Parameter &weight, const Adapter &adapter,
              std::vector<float> down, std::vector<float> up, double scale);

  /// Adds its elements from the parameter's row-major index `start` on.
  void addTo(int64_t start, std::span<float> values) const;

private:
  std::vector<float> down, up;
  float scale;
  int64_t in, out, rank, experts = 1;
  /// B has the rows of so many parts in turn.
  int64_t interleaved = 1;
};

} // namespace sprun

#endif // SPRUN_MODEL_LOWRANKTERM_H
