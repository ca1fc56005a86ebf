#include "model/GrownVocabulary.h"

#include "support/Text.h"

namespace sprun {

GrownVocabulary::GrownVocabulary(const Plan &plan) {
  if (const auto *size = findNamed(plan.options, "vocab-size"))
    grownRows = parseInteger(size->value).value_or(0);
}

Shape GrownVocabulary::grow(Shape stored, const Shape &wanted) const {
  if (!stored.empty() && !wanted.empty() && wanted[0] == grownRows &&
      stored[0] > 0)
    stored[0] = std::max(stored[0], grownRows);
  return stored;
}

void GrownVocabulary::read(const std::string &name, const StoredTensor &tensor,
                           int64_t start, std::span<float> values) const {
  int64_t stored = std::clamp<int64_t>(elementCount(tensor.shape) - start, 0,
                                       std::ssize(values));
  if (stored > 0)
    tensor.read(start, values.first(stored));
  if (stored == std::ssize(values))
    return;
  std::vector<double> &sum = rowSums[name];
  int64_t rows = tensor.shape[0], width = elementCount(tensor.shape) / rows;
  if (sum.empty()) {
    sum.resize(width);
    std::vector<float> row(width);
    for (int64_t index = 0; index < rows; ++index) {
      tensor.read(index * width, row);
      std::ranges::transform(sum, row, sum.begin(), std::plus());
    }
  }
  for (int64_t index = stored; index < std::ssize(values); ++index)
    values[index] = static_cast<float>(sum[(start + index) % width] /
                                       static_cast<double>(rows));
}

} // namespace sprun
