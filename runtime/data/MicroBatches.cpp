#include "data/MicroBatches.h"

#include <queue>
#include <tuple>

namespace sprun {

int64_t attentionCost(const Row &row) {
  int64_t cost = 0;
  for (const Sequence &sequence : row) {
    int64_t prompt = std::ssize(sequence.tokens);
    cost -= sequence.shared * sequence.shared;
    sequence.forEachCopy([&](auto) { cost += prompt * prompt; });
    for (const Answer &answer : sequence.answers)
      cost += answer.length() * (answer.length() + 2 * prompt);
  }
  return cost;
}

std::vector<MicroBatch> dealRows(std::vector<Row> rows, int64_t ranks,
                                 int64_t rowsPerRank) {
  std::vector<std::pair<int64_t, size_t>> costAndRow(rows.size());
  for (size_t row = 0; row < rows.size(); ++row)
    costAndRow[row] = {attentionCost(rows[row]), row};
  std::ranges::sort(costAndRow, std::greater());

  std::vector<MicroBatch> microBatches;
  std::vector<double> loads(ranks);
  // The ranks with room in the current micro-batch: load, rank, and rows so
  // far.
  using Hand = std::tuple<double, int64_t, int64_t>;
  std::priority_queue<Hand, std::vector<Hand>, std::greater<>> open;
  for (auto [cost, row] : costAndRow) {
    if (open.empty()) {
      microBatches.emplace_back(ranks * rowsPerRank);
      for (int64_t rank = 0; rank < ranks; ++rank)
        open.emplace(loads[rank], rank, 0);
    }
    auto [load, rank, held] = open.top();
    open.pop();
    microBatches.back()[rank * rowsPerRank + held] = std::move(rows[row]);
    loads[rank] += static_cast<double>(cost);
    if (held + 1 < rowsPerRank)
      open.emplace(loads[rank], rank, held + 1);
  }
  return microBatches;
}

std::set<int32_t> DealtBatch::answerEndings() const {
  std::set<int32_t> endings;
  for (const MicroBatch &rows : microBatches)
    for (const Row &row : rows)
      for (const Sequence &sequence : row)
        for (const Answer &answer : sequence.answers)
          endings.insert(answer.last);
  return endings;
}

SharedBatch deal(Batch batch, const BatchShape &shape) {
  if (batch.rows.empty())
    return nullptr;
  DataCounts totals = addUp(batch.rows);
  return std::make_shared<DealtBatch>(
      DealtBatch{totals,
                 dealRows(std::move(batch.rows), shape.rows / shape.rowsPerRank,
                          shape.rowsPerRank),
                 std::move(batch.owners)});
}

} // namespace sprun
