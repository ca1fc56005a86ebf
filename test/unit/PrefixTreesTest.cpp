#include "data/PrefixTrees.h"
#include "data/MemoryDataset.h"
#include "data/Mixture.h"
#include "data/PrefixOrder.h"
#include "data/RowMask.h"
#include "schema/Contract.h"

#include <gmock/gmock.h>

namespace sprun {
namespace {

using Tokens = std::vector<int32_t>;

/// Each list starts with a part of an earlier one. The vocabulary is so small
/// that many also agree by chance.
std::vector<Tokens> growLists(uint64_t seed, size_t count, size_t longest) {
  Random random(seed);
  uint64_t draws = 0;
  auto below = [&](size_t end) { return random.bits(draws++) % end; };
  std::vector<Tokens> lists = {{0}};
  while (lists.size() < count) {
    Tokens list = lists[below(lists.size())];
    list.resize(list.size() - below(list.size()) / (1 + below(4)));
    for (size_t more = below(12); more > 0 && list.size() < longest; --more)
      list.push_back(static_cast<int32_t>(below(3)));
    lists.push_back(list);
  }
  return lists;
}

/// The labels start at the token `firstLabel`.
void addRecord(MemoryDataset &dataset, const Tokens &tokens,
               size_t firstLabel) {
  Tokens labels = tokens;
  std::fill_n(labels.begin(), firstLabel, ignoredLabel);
  dataset.add({tokens, labels}, dataset.size());
}

PackingRules makeSharingRules(int64_t rowLength) {
  return {.rowLength = rowLength, .sharesPrefixes = true};
}

std::vector<Row> packAll(const Dataset &dataset, const PackingRules &rules) {
  Packer packer(rules);
  for (int64_t index = 0; index < dataset.size(); ++index)
    packer.add(dataset, index, index);
  return packer.pack();
}

std::vector<int64_t> listSeenKeys(std::span<const int32_t> planes,
                                  int64_t query) {
  int64_t length = std::ssize(planes) / maskPlanes;
  std::vector<int64_t> keys;
  for (int64_t key = 0; key < length; ++key) {
    auto at = [&](MaskPlane plane) { return planes[plane * length + key]; };
    bool isMasked = (at(Causal) && query < key) ||
                    (at(FirstStart) <= query && query < at(FirstEnd)) ||
                    (at(SecondStart) <= query && query < at(SecondEnd));
    if (!isMasked)
      keys.push_back(key);
  }
  return keys;
}

/// Each token sees just the tokens that it would see in its sequence alone, and
/// no column has targets that differ.
void expectRowIsExact(const Row &row, const PackingRules &rules,
                      int64_t window) {
  Tokens planes(maskPlanes * rules.rowLength);
  fillRowMask(row, *rules.task, window, planes);
  std::map<int64_t, int32_t> tokenAt, labelAt;
  std::map<int64_t, bool> isLongAt;
  RowCursor cursor;
  for (const Sequence &sequence : row) {
    cursor.enter(sequence);
    std::span<const int64_t> columns = cursor.columns();
    ASSERT_GE(columns.size(), sequence.labels.size());
    ASSERT_LT(cursor.begin(), cursor.end());
    ASSERT_LE(cursor.end(), rules.rowLength);
    bool isLong = sequence.length() > rules.shortLength;
    for (int64_t at = 0; at < std::ssize(columns); ++at) {
      int64_t column = columns[at];
      int32_t token = sequence.tokens[at];
      ASSERT_EQ(tokenAt.emplace(column, token).first->second, token);
      ASSERT_EQ(isLongAt.emplace(column, isLong).first->second, isLong);
      int64_t first = window > 0 ? std::max<int64_t>(at + 1 - window, 0) : 0;
      ASSERT_EQ(listSeenKeys(planes, column),
                std::vector(columns.begin() + first, columns.begin() + at + 1));
      if (at == sequence.length() - 1 || sequence.labels[at] == ignoredLabel)
        continue;
      auto [label, isFirst] = labelAt.emplace(column, sequence.labels[at]);
      ASSERT_TRUE(isFirst || rules.mergesTargets);
      ASSERT_EQ(label->second, sequence.labels[at]);
    }
  }
}

TEST(PrefixTrees, SortsAsTheLibraryDoes) {
  std::vector<Tokens> lists = growLists(/*seed=*/1, 500, 30);
  std::vector<size_t> expected(lists.size());
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::stable_sort(expected, {},
                           [&](size_t index) { return lists[index]; });
  EXPECT_EQ(sortByPrefix(std::vector<TokenSpan>(lists.begin(), lists.end())),
            expected);
}

TEST(PrefixTrees, RandomForestsAreExactUnderEveryMask) {
  const std::vector<int64_t> windowSets[] = {{}, {1}, {6}, {17}, {4, 13}};
  for (uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    PackingRules rules = makeSharingRules(seed % 7 < 3 ? 40 : 150);
    rules.shortLength = seed % 3 ? INT32_MAX : 20;
    rules.mergesTargets = seed % 2 == 0;
    rules.attentionWindows = windowSets[seed % 5];
    MemoryDataset dataset("data");
    for (const Tokens &list : growLists(seed, 40, 40))
      addRecord(dataset, list, Random(seed).bits(dataset.size()) % list.size());
    std::vector<Row> rows = packAll(dataset, rules);
    std::vector<int> visits(dataset.size());
    for (const Row &row : rows) {
      for (const Sequence &sequence : row)
        ++visits[sequence.record];
      expectRowIsExact(row, rules, /*window=*/0);
      for (int64_t window : rules.attentionWindows)
        expectRowIsExact(row, rules, window);
    }
    EXPECT_THAT(visits, testing::Each(1));
    EXPECT_GT(addUp(rows).savedTokens, 0);
  }
}

/// All prompts start with the same token, and have 20. An answer has 10.
std::shared_ptr<MemoryDataset> makeGroups(int32_t prompts, int32_t answers) {
  auto dataset = std::make_shared<MemoryDataset>("data");
  for (int32_t prompt = 1; prompt <= prompts; ++prompt) {
    for (int32_t answer = 0; answer < answers; ++answer) {
      Tokens tokens = {0};
      tokens.resize(20, prompt);
      tokens.resize(30, answer);
      addRecord(*dataset, tokens, 20);
    }
  }
  return dataset;
}

TEST(PrefixTrees, ASplitKeepsAnswersWithTheirPrompt) {
  std::vector<Row> rows = packAll(*makeGroups(5, 8), makeSharingRules(100));
  EXPECT_EQ(rows.size(), 5);
  EXPECT_EQ(addUp(rows).computedTokens(), 5 * 100);

  rows = packAll(*makeGroups(1, 8), makeSharingRules(60));
  EXPECT_EQ(rows.size(), 2);
  EXPECT_EQ(addUp(rows).computedTokens(), 2 * 60);
}

TEST(PrefixTrees, ARecurrentModelSharesNothing) {
  PackingRules rules = makeSharingRules(100);
  rules.isRecurrent = true;
  EXPECT_EQ(addUp(packAll(*makeGroups(2, 8), rules)).savedTokens, 0);
}

TEST(PrefixTrees, TheShuffleOfALargeDatasetKeepsNeighboursInOneWindow) {
  std::shared_ptr<MemoryDataset> dataset = makeGroups(1001, 4);
  PackingRules rules = makeSharingRules(60);
  rules.windowRecords = 1024;
  Mixture source({{dataset}}, rules, /*seed=*/3);
  std::vector<int32_t> prompts;
  int64_t windows = 0;
  for (int64_t first = 0; first < dataset->size(); ++windows) {
    Window window = source.read(/*epoch=*/0, first);
    first += window.counts.records;
    for (const Row &row : window.rows) {
      EXPECT_EQ(row.size(), 4);
      prompts.push_back(row.front().tokens[1]);
    }
  }
  EXPECT_EQ(windows, 4);
  EXPECT_GT(std::ranges::max(std::span(prompts).first(256)), 900);
  EXPECT_EQ(std::set(prompts.begin(), prompts.end()).size(), 1001);
}

} // namespace
} // namespace sprun
