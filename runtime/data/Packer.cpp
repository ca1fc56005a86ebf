#include "data/Packer.h"

#include <algorithm>
#include <set>

namespace sprun {
namespace {

/// Wide enough to fill rows, and narrow enough that sorting by length leaves
/// a record's neighbours to chance.
constexpr size_t windowSize = 4096;

void packWindow(std::span<const Sequence *> window, int64_t rowLength,
                std::vector<Row> &rows) {
  std::ranges::stable_sort(window, std::greater(), &Sequence::length);
  std::set<std::pair<int64_t, size_t>> roomAndRow;
  for (const Sequence *sequence : window) {
    int64_t room = rowLength;
    size_t row = rows.size();
    if (auto fit = roomAndRow.lower_bound({sequence->length, 0});
        fit == roomAndRow.end()) {
      rows.emplace_back();
    } else {
      std::tie(room, row) = *fit;
      roomAndRow.erase(fit);
    }
    rows[row].push_back(sequence);
    roomAndRow.emplace(room - sequence->length, row);
  }
}

} // namespace

std::vector<Row> packRows(std::span<const Sequence> sequences,
                          int64_t rowLength, Random random) {
  std::vector<const Sequence *> order;
  for (const Sequence &sequence : sequences)
    order.push_back(&sequence);
  random.shuffle(std::span(order));

  std::vector<Row> rows;
  for (size_t start = 0; start < order.size(); start += windowSize) {
    size_t firstRow = rows.size();
    packWindow(std::span(order).subspan(
                   start, std::min(windowSize, order.size() - start)),
               rowLength, rows);
    random.fork(start).shuffle(std::span(rows).subspan(firstRow));
  }
  return rows;
}

RowTotals addUp(std::span<const Row> rows) {
  RowTotals totals;
  for (const Row &row : rows) {
    for (const Sequence *sequence : row) {
      totals.tokens += sequence->length;
      totals.targets += sequence->targets;
    }
  }
  return totals;
}

} // namespace sprun
