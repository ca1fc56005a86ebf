// Fills a rank's inputs for one pass, in one host buffer.

#ifndef SPRUN_DATA_BATCHBUILDER_H
#define SPRUN_DATA_BATCHBUILDER_H

#include "data/Packer.h"
#include "plan/Mesh.h"
#include "plan/RowSplit.h"

#include <map>

namespace sprun {

/// What a plan asks of the data.
struct BatchShape {
  explicit BatchShape(const Plan &plan);

  /// In one pass, over all ranks.
  int64_t rows;
  int64_t rowsPerRank;
  int64_t rowLength;
  /// The sizes of the model's tables, and its narrowest window.
  int64_t vocabulary, classes, positions, tokenTypes,
      attentionWindow = INT32_MAX;
  Objective objective;
};

class BatchBuilder {
public:
  /// `beta` is DPO's.
  BatchBuilder(const Plan &plan, int rank, float beta = 1);

  /// `rows` are those of all ranks, of which this reads only its own part. Each
  /// target, or each pair of answers, gets `weight`. Returns what this rank
  /// has.
  BatchFill build(std::span<const Row> rows, float weight);

  /// In this rank's rows of the last pass, under the mask with that window.
  int64_t countVisiblePairs(int64_t window) const;

  /// The bytes go to the arena from the start of this view.
  const View &destination() const { return *first; }
  std::span<const std::byte> bytes() const {
    return std::as_bytes(std::span(staging));
  }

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

  /// Where a sequence lies: its row, its first column, and its first slot
  /// there.
  struct Seat {
    int64_t row, column, slot;
  };

  void clear();
  void checkIds() const;
  /// Gives a field's `count` columns from the seat on `valueAt(0)` and so on.
  template <typename ValueAt>
  static void place(Field &field, int64_t count, Seat seat, ValueAt valueAt);
  /// `ids` and `next` are lists of `count` tokens.
  template <typename List>
  void placeTokens(const List &ids, int64_t count, int64_t position, Seat seat);
  template <typename List>
  void placeTargets(const List &next, int64_t count, Seat seat, float weight);
  void placeSequence(const Sequence &sequence, Seat seat, float weight);
  void placeGroup(const Sequence &group, Seat seat, float weight);
  void placeRankings(int64_t answers, Seat seat, float weight);

  BatchShape shape;
  float rewardScale;
  const View *first = nullptr;
  std::vector<int32_t> staging;
  Field tokens, positions, tokenTypes, noise, rankings;
  /// By their windows.
  std::map<int64_t, Field> masks;
  Field targetPositions, targetLabels, targetWeights, targetSlots;
  int64_t targetCount = 0;
};

} // namespace sprun

#endif // SPRUN_DATA_BATCHBUILDER_H
