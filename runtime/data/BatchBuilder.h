// Fills a rank's inputs for one micro-batch, in one host buffer.

#ifndef SPRUN_DATA_BATCHBUILDER_H
#define SPRUN_DATA_BATCHBUILDER_H

#include "data/BatchShape.h"
#include "data/LossInputs.h"
#include "data/PrefixTrees.h"
#include "plan/Mesh.h"
#include "plan/RowSplit.h"

#include <map>

namespace sprun {

/// Where tokens go in a micro-batch: their row, their first column, and the
/// slot of that row in which their scores add up.
struct Seat {
  int64_t row, column, slot;
  /// The sequence's own columns. A branch of a tree is seated as if it were
  /// whole, and only what falls into these is written.
  int64_t begin = 0, end = INT64_MAX;

  Seat after(int64_t columns) const {
    return {row, column + columns, slot, begin, end};
  }
};

class BatchBuilder {
public:
  BatchBuilder(const Plan &plan, int rank, LossSettings settings = {});

  /// `rows` are those of all ranks, and this rank builds only its own part.
  /// Each term of the loss, a label or a pair of answers, gets `weight`.
  BatchFill build(std::span<const Row> rows, float weight);

  /// The pairs of tokens that see each other in this rank's rows of the latest
  /// micro-batch, under the mask with that window.
  int64_t countVisiblePairs(int64_t window) const;

  /// The labels of all ranks' rows in the latest micro-batch.
  const std::vector<TargetRun> &targetRuns() const { return runs; }

  /// The bytes go to the arena from the start of this view.
  const View &destination() const { return *first; }
  std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(staging));
  }

  // A task lays out a sequence with these. Each drops what falls to other
  // ranks.

  /// The tokens get consecutive positions from `position` on, or as the plan's
  /// pad token makes them.
  void placeTokens(std::span<const int32_t> ids, int64_t position, Seat seat);
  void placeTokenTypes(std::span<const int32_t> types, Seat seat);
  /// Says that `columns` from the seat on are of a document with `length`
  /// tokens.
  void placeLength(int64_t length, int64_t columns, Seat seat);
  /// `labels` are what the columns from the seat on must predict. Those of a
  /// shared prefix go to its columns, and merge with the targets there.
  void placeTargets(std::span<const int32_t> labels, float weight, Seat seat,
                    const TargetSource &source);
  /// Says how many answers are better than the one in these `columns`.
  void placeAnswerRank(int64_t rank, int64_t columns, Seat seat);
  /// Ranks the `answers` slots from the seat's on, the best first.
  void placeRankings(int64_t answers, float weight, float rewardScale,
                     Seat seat);

  const LossSettings loss;

private:
  /// An input's place in the staging buffer, and its block of the batch. One
  /// that the plan lacks is empty.
  struct Field {
    std::span<int32_t> values;
    int64_t firstRow = 0, rows = 0;
    int64_t firstColumn = 0, columns = 0;

    bool hasRow(int64_t row) const {
      return row >= firstRow && row < firstRow + rows;
    }
    /// The columns of [start, start + count) that this rank has.
    std::pair<int64_t, int64_t> clip(int64_t start, int64_t count) const {
      return {std::max(start, firstColumn),
              std::min(start + count, firstColumn + columns)};
    }
    int64_t index(int64_t row, int64_t column) const {
      return (row - firstRow) * columns + column - firstColumn;
    }
  };

  Field *fieldOf(const Input &input);
  void clear();
  void checkIds() const;
  void placeRun(const TargetRun &run, float weight, int64_t slot);
  /// Fills `count` columns from the seat on with `valueAt(0)`, `valueAt(1)`...
  template <typename ValueAt>
  static void place(Field &field, int64_t count, Seat seat, ValueAt valueAt);

  BatchShape shape;
  const View *first = nullptr;
  std::vector<int32_t> staging;
  Field tokens, positions, tokenTypes, isLong, isToken, starts, noise;
  Field rankings, answerRanks, rowWeights;
  /// By their windows.
  std::map<int64_t, Field> masks;
  Field targetPositions, targetLabels, targetWeights, targetSlots;
  int64_t targetCount = 0;
  /// For each of this rank's tokens, the index of its target, or -1.
  std::vector<int32_t> targetAt;
  /// In the row that is being built.
  RowCursor cursor;
  LossInputs lossInputs;
  std::vector<TargetRun> runs;
};

} // namespace sprun

#endif // SPRUN_DATA_BATCHBUILDER_H
