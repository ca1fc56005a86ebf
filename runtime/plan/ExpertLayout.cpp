#include "plan/ExpertLayout.h"

#include "support/Json.h"
#include "support/Text.h"

namespace sprun {

ExpertLayout::ExpertLayout(const Parameter &parameter)
    : experts(parameter.checkpoint_shape[0]), parts(parameter.experts->parts),
      isBias(parameter.checkpoint_shape.size() == 2),
      isTransposed(parameter.experts->is_transposed),
      isInterleaved(parameter.experts->is_interleaved) {
  const Shape &shape = parameter.checkpoint_shape;
  rows = shape[isTransposed ? 2 : 1] / parts;
  columns = isBias ? 1 : shape[isTransposed ? 1 : 2];
}

Shape ExpertLayout::fusedShape() const {
  if (isBias)
    return {experts, parts * rows};
  return isTransposed ? Shape{experts, columns, parts * rows}
                      : Shape{experts, parts * rows, columns};
}

Shape ExpertLayout::partShape() const {
  return isBias ? Shape{rows} : Shape{rows, columns};
}

int64_t ExpertLayout::locate(int64_t index) const {
  int64_t within = index % expertSize();
  int64_t row = within / columns, column = within % columns;
  if (isInterleaved)
    row = row % rows * parts + row / rows;
  return index - within + row * (isTransposed ? 1 : columns) +
         column * columnStride();
}

std::string ExpertLayout::nameOf(int64_t expert, int64_t part) const {
  std::string name = names[part];
  return name.replace(name.find('*'), 1, std::to_string(expert));
}

bool hasSoundExperts(const Parameter &parameter) {
  const schema::ExpertsT &stored = *parameter.experts;
  const Shape &shape = parameter.checkpoint_shape;
  return (shape.size() == 3 || (shape.size() == 2 && !stored.is_transposed)) &&
         !parameter.is_transposed && parameter.adapts.empty() &&
         elementCount(parameter.master->global_shape) == elementCount(shape) &&
         stored.parts > 0 &&
         shape[stored.is_transposed ? 2 : 1] % stored.parts == 0 &&
         std::ssize(stored.names) % stored.parts == 0 &&
         std::ranges::all_of(stored.names, [](const std::string &name) {
           return std::ranges::count(name, '*') == 1 && isUtf8(name);
         });
}

} // namespace sprun
