// The kernels' declarations as data, for code that has a kernel's name and not
// its type.

#ifndef SPRUN_SCHEMA_KERNELS_KERNELTABLE_H
#define SPRUN_SCHEMA_KERNELS_KERNELTABLE_H

#include "schema/kernels/Declaration.h"

#include <vector>

namespace sprun::kernels {

struct NamedOperand {
  std::string_view name;
  OperandLayout layout;
};

struct NamedScalar {
  std::string_view name;
  double value;
};

struct KernelSpec {
  /// Null if the kernel has no such argument.
  const OperandSpec *findOperand(std::string_view operand) const;
  const ScalarSpec *findScalar(std::string_view scalar) const;

  /// The bytes or the operations of a valid launch, as `unit` says. Only
  /// attention uses `visiblePairs`: the pairs of a query and a key that see
  /// each other, over all rows and for one head.
  double work(std::span<const NamedOperand> given, double visiblePairs,
              std::span<const NamedScalar> givenScalars = {}) const {
    return workInUnits(given, givenScalars) *
           (unit == WorkUnit::OperationsPerPair ? visiblePairs : 1);
  }

  std::string_view name, summary;
  /// In the order of a launch: those that are only read come first.
  std::vector<OperandSpec> operands;
  std::vector<ScalarSpec> scalars;

  WorkUnit unit;
  /// For work per pair: the operand, [rows, planes, tokens], that decides which
  /// pairs are visible.
  std::string_view maskOperand;
  double (*workInUnits)(std::span<const NamedOperand>,
                        std::span<const NamedScalar>);

  /// The first condition of the kernel's `check` that a launch fails, or an
  /// empty string. The arguments must already match their patterns and types.
  std::string_view (*findUnmetCondition)(std::span<const NamedOperand>,
                                         std::span<const NamedScalar>, Target);
};

std::span<const KernelSpec> allKernels();

/// Null if no kernel has the name.
const KernelSpec *findKernel(std::string_view name);

/// What is known of a mask before there is any data.
struct MaskOutline {
  int64_t rows, length;
  /// The most tokens of a document, and of a sliding window, or 0 for no limit.
  int64_t longestDocument = 0, window = 0;
  bool isBidirectional = false;
};

/// The pairs that see each other if every document is as long as it can be.
double estimateVisiblePairs(const MaskOutline &mask);

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_KERNELTABLE_H
