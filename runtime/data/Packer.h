// Packs sequences into rows. The rows depend on the data, the row length and
// the generator alone, so every rank of every mesh finds the same ones.

#ifndef SPRUN_DATA_PACKER_H
#define SPRUN_DATA_PACKER_H

#include "data/Dataset.h"
#include "support/Random.h"

namespace sprun {

using Row = std::vector<const Sequence *>;

/// Shuffles the sequences, packs each window of them by best fit, longest
/// first, and shuffles the window's rows.
std::vector<Row> packRows(std::span<const Sequence> sequences,
                          int64_t rowLength, Random random);

struct RowTotals {
  int64_t tokens = 0;
  int64_t targets = 0;
};

RowTotals addUp(std::span<const Row> rows);

/// Rows [index * count, (index + 1) * count), as far as there are any.
inline std::span<const Row> takeRows(std::span<const Row> rows, int64_t index,
                                     int64_t count) {
  rows = rows.subspan(std::min<size_t>(rows.size(), index * count));
  return rows.first(std::min<size_t>(rows.size(), count));
}

/// How many groups of `count` cover the rows.
inline int64_t countGroups(std::span<const Row> rows, int64_t count) {
  return (std::ssize(rows) + count - 1) / count;
}

} // namespace sprun

#endif // SPRUN_DATA_PACKER_H
