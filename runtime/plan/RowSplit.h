// A GEMM over the tokens of several rows, of which the last may be empty.

#ifndef SPRUN_PLAN_ROWSPLIT_H
#define SPRUN_PLAN_ROWSPLIT_H

#include "plan/Plan.h"

namespace sprun {

/// How much of a rank's batch holds data.
struct BatchFill {
  int64_t targets = 0;
  /// All after so many are empty.
  int64_t rows = INT64_MAX;
};

struct RowSplit {
  /// Each part takes time to prepare, so there are few.
  static constexpr int64_t mostParts = 4;

  /// For a launch that has passed its checks.
  static std::optional<RowSplit> of(const Launch &launch) {
    for (const schema::ScalarT &scalar : launch.scalars)
      if (scalar.name == "rows_in_m" || scalar.name == "rows_in_k")
        return RowSplit{static_cast<int64_t>(scalar.value),
                        scalar.name == "rows_in_k"};
    return std::nullopt;
  }

  int64_t partRows() const { return (rows + mostParts - 1) / mostParts; }
  /// The rows in the parts that hold data.
  int64_t countComputed(BatchFill fill) const {
    int64_t parts = (std::min(fill.rows, rows) + partRows() - 1) / partRows();
    return std::min(parts * partRows(), rows);
  }
  bool skipsAny(BatchFill fill) const { return countComputed(fill) < rows; }

  int64_t rows;
  /// The product sums over the tokens, as a weight's gradient does.
  bool isDepth;
};

} // namespace sprun

#endif // SPRUN_PLAN_ROWSPLIT_H
