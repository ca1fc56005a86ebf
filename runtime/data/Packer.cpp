#include "data/Packer.h"

#include "data/BestFit.h"
#include "data/PrefixTrees.h"
#include "support/Error.h"
#include "support/Text.h"

namespace sprun {

constexpr int64_t minWindowRows = 128;

void checkMayCut(const PackingRules &rules, const Dataset &dataset,
                 int64_t index, int64_t length, int64_t positions) {
  if (rules.longRecords != LongRecords::Refuse)
    return;
  if (positions > rules.positions)
    throw badInput("{}: has {}, and the model has {}. Give --long-records "
                   "split or truncate.",
                   dataset.locate(index), formatCount(positions, "token"),
                   formatCount(rules.positions, "position"));
  throw badInput("{}: has {}, and a row has {}. Compile with a larger "
                 "--seq-len, or give --long-records split or truncate.",
                 dataset.locate(index), formatCount(length, "token"),
                 formatCount(rules.rowLength));
}

DataCounts &DataCounts::operator+=(const DataCounts &other) {
  records += other.records;
  tokens += other.tokens;
  targets += other.targets;
  pairs += other.pairs;
  splitRecords += other.splitRecords;
  truncatedRecords += other.truncatedRecords;
  droppedTokens += other.droppedTokens;
  maskedRecords += other.maskedRecords;
  savedTokens += other.savedTokens;
  longest = std::max(longest, other.longest);
  return *this;
}

std::string DataCounts::describe() const {
  std::string text = fmt::format("{}, {}, {}", formatCount(records, "record"),
                                 formatCount(tokens, "token"),
                                 pairs ? formatCount(pairs, "pair")
                                       : formatCount(targets, "label"));
  if (maskedRecords)
    text += fmt::format("; {} masked at random",
                        formatCount(maskedRecords, "record"));
  if (splitRecords)
    text += fmt::format("; {} split", formatCount(splitRecords, "long record"));
  if (truncatedRecords)
    text += fmt::format("; {} truncated, which drops {}",
                        formatCount(truncatedRecords, "long record"),
                        formatCount(droppedTokens, "token"));
  return text;
}

DataCounts addUp(std::span<const Row> rows) {
  DataCounts totals;
  for (const Row &row : rows) {
    for (const Sequence &sequence : row) {
      totals.tokens += sequence.length();
      totals.savedTokens += sequence.length() - sequence.columns();
      totals.targets += sequence.targets;
      totals.pairs += sequence.pairs();
    }
  }
  return totals;
}

void Packer::count(const PackingRules &rules, const Dataset &dataset,
                   int64_t index, DataCounts &counts) {
  rules.task->cut(rules, dataset, index, counts, nullptr);
}

bool Packer::isFull(const PackingRules &rules, const DataCounts &counts) {
  return counts.records >= rules.windowRecords &&
         counts.tokens >= minWindowRows * rules.rowLength;
}

void Packer::add(const Dataset &dataset, int64_t index, int64_t place) {
  size_t before = sequences.size();
  rules.task->cut(rules, dataset, index, added, &sequences);
  for (Sequence &sequence : std::span(sequences).subspan(before))
    sequence.record = place;
}

std::vector<Row> Packer::pack() {
  std::vector<std::vector<size_t>> trees;
  if (rules.buildsTrees())
    trees = buildPrefixTrees(sequences, rules);
  // Without trees, each sequence is an item.
  std::vector<int64_t> sizes(trees.empty() ? sequences.size() : trees.size());
  auto membersOf = [&](const size_t &item) {
    return trees.empty() ? std::span(&item, 1)
                         : std::span<const size_t>(trees[item]);
  };
  for (size_t item = 0; item < sizes.size(); ++item) {
    for (size_t index : membersOf(item)) {
      const Sequence &sequence = sequences[index];
      sizes[item] +=
          sequence.needsOwnRow() ? rules.rowLength : sequence.columns();
      added.savedTokens += sequence.length() - sequence.columns();
    }
  }
  std::vector<Row> rows;
  for (const std::vector<size_t> &bin : packByBestFit(sizes, rules.rowLength)) {
    Row &row = rows.emplace_back();
    for (const size_t &item : bin)
      for (size_t index : membersOf(item))
        row.push_back(sequences[index]);
  }
  return rows;
}

} // namespace sprun
