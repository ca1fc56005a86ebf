#include "TestPlan.h"
#include "data/BatchBuilder.h"

#include <cstring>

namespace sprun {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

/// Token i of a record is `first + i`.
void addRecord(Dataset &dataset, int length, int first = 0) {
  std::vector<int32_t> tokens(length);
  std::iota(tokens.begin(), tokens.end(), first);
  dataset.add({tokens, {}, dataset.size() + 1});
}

std::vector<int32_t> readInput(const Plan &plan, const BatchBuilder &batch,
                               std::string_view name) {
  const View &view = *findNamed(plan.inputs, name)->shard->view;
  std::vector<int32_t> values(elementCount(view.shape));
  std::memcpy(values.data(),
              &batch.bytes()[view.offset - batch.destination().offset],
              byteCount(view));
  return values;
}

TEST(Batch, ShiftsLabelsBeforeShardingAndWithinDocuments) {
  Plan plan = testPlan();
  Dataset dataset("data");
  addRecord(dataset, 11);
  addRecord(dataset, 21, 30);
  Sequences sequences = cutToRows(dataset, 32, LongRecords::Auto);
  std::vector<Row> rows = {{&sequences.all.front(), &sequences.all.back()}};

  BatchBuilder left(plan, 0), right(plan, 2), otherRow(plan, 4);
  EXPECT_EQ(left.build(dataset, rows, 1), 15);
  EXPECT_EQ(right.build(dataset, rows, 1), 15);
  EXPECT_EQ(otherRow.build(dataset, rows, 1), 0);

  EXPECT_THAT(
      readInput(plan, left, "positions"),
      ElementsAreArray({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 1, 2, 3, 4}));
  EXPECT_THAT(
      readInput(plan, left, "target_positions"),
      ElementsAreArray({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, -1}));
  // The last label on the left is the first token on the right.
  EXPECT_THAT(readInput(plan, left, "target_labels"),
              ElementsAreArray(
                  {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 31, 32, 33, 34, 35, -1}));
  EXPECT_EQ(readInput(plan, right, "tokens").front(), 35);

  std::vector<int32_t> mask = readInput(plan, left, "mask");
  EXPECT_EQ(mask, readInput(plan, right, "mask"));
  EXPECT_THAT(std::vector(&mask[32 + 9], &mask[32 + 13]),
              ElementsAre(11, 11, 32, 32));
}

TEST(Packer, PlacesEverySequenceOnceAndFillsRows) {
  constexpr int64_t rowLength = 512;
  Dataset dataset("data");
  for (int index = 0; index < 9000; ++index)
    addRecord(dataset, 1 + static_cast<int>(Random(1).bits(index) % 200));
  Sequences sequences = cutToRows(dataset, rowLength, LongRecords::Auto);
  std::vector<Row> rows = packRows(sequences.all, rowLength, Random(0));

  std::vector<int> visits(dataset.size());
  for (const Row &row : rows) {
    EXPECT_LE(addUp({&row, 1}).tokens, rowLength);
    for (const Sequence *sequence : row)
      ++visits[sequence->record];
  }
  EXPECT_THAT(visits, testing::Each(1));
  EXPECT_GT(addUp(rows).tokens, std::ssize(rows) * rowLength * 99 / 100);
  EXPECT_EQ(rows, packRows(sequences.all, rowLength, Random(0)));
  EXPECT_NE(rows, packRows(sequences.all, rowLength, Random(1)));
}

} // namespace
} // namespace sprun
