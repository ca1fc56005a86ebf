// The rows that --vocab-size adds to a checkpoint's tables.

#ifndef SPRUN_MODEL_GROWNVOCABULARY_H
#define SPRUN_MODEL_GROWNVOCABULARY_H

#include "formats/Safetensors.h"

namespace sprun {

class GrownVocabulary {
public:
  explicit GrownVocabulary(const Plan &plan);

  /// `stored` with the rows that are added, if it is to become `wanted`.
  Shape grow(Shape stored, const Shape &wanted) const;
  /// Rows past the stored ones have the mean of those.
  void read(const std::string &name, const StoredTensor &tensor, int64_t start,
            std::span<float> values) const;

private:
  /// The size that --vocab-size has given the vocabulary, or 0.
  int64_t grownRows = 0;
  mutable std::map<std::string, std::vector<double>> rowSums;
};

} // namespace sprun

#endif // SPRUN_MODEL_GROWNVOCABULARY_H
