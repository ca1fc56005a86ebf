// Where a checkpoint has the elements of a parameter that holds experts.

#ifndef SPRUN_PLAN_EXPERTLAYOUT_H
#define SPRUN_PLAN_EXPERTLAYOUT_H

#include "plan/Plan.h"

namespace sprun {

/// See Experts in plan.fbs.
struct ExpertLayout {
  /// The fused tensor, as transformers' model has it.
  explicit ExpertLayout(const Parameter &parameter);

  Shape fusedShape() const;
  Shape partShape() const;
  int64_t partSize() const { return rows * columns; }
  int64_t expertSize() const { return parts * partSize(); }

  /// Whether the fused tensor has the parameter's order.
  bool isInOrder() const { return !isTransposed && !isInterleaved; }
  /// From a row-major index of the parameter to one of the fused tensor.
  int64_t locate(int64_t index) const;
  int64_t columnStride() const { return isTransposed ? parts * rows : 1; }

  /// The tensor of one part of one expert. Needs `names`.
  std::string nameOf(int64_t expert, int64_t part) const;

  int64_t experts, parts, rows, columns;
  bool isBias, isTransposed, isInterleaved;
  /// If the tensors are by expert, a name with a * for each part.
  std::vector<std::string> names;
};

/// Whether `parameter.experts` fits the parameter, as ExpertLayout assumes.
bool hasSoundExperts(const Parameter &parameter);

} // namespace sprun

#endif // SPRUN_PLAN_EXPERTLAYOUT_H
