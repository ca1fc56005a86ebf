#include "TestPlan.h"
#include "data/BatchBuilder.h"

#include <cstring>

namespace sprun {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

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
  std::vector<int32_t> ids(51);
  std::iota(ids.begin(), ids.end(), 0);
  auto document = [&](size_t first, size_t length) {
    std::span<const int32_t> tokens = std::span(ids).subspan(first, length);
    return Sequence{tokens, tokens.subspan(1)};
  };
  std::vector<Row> rows = {{document(0, 11), document(30, 21)}, {}};

  BatchBuilder left(plan, 0), right(plan, 2), otherRow(plan, 4);
  EXPECT_EQ(left.build(rows, 1).targets, 15);
  EXPECT_EQ(right.build(rows, 1).targets, 15);
  EXPECT_EQ(otherRow.build(rows, 1).targets, 0);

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

} // namespace
} // namespace sprun
