#include "data/Packer.h"

#include "support/Error.h"
#include "support/Text.h"

#include <set>

namespace sprun {
namespace {

constexpr int64_t minWindowRows = 128;

/// Calls `take` with each sequence that a record becomes.
template <typename Take>
void cut(const PackingRules &rules, const Dataset &dataset, int64_t index,
         DataCounts &counts, Take take) {
  Record record = dataset.at(index);
  bool isText = record.labels.empty();
  int64_t length = std::ssize(record.tokens), kept = length;
  if (length > rules.rowLength) {
    LongRecords rule = rules.longRecords;
    if (rule == LongRecords::Refuse)
      throw badInput("{}: has {}, and a row has {}. Compile with a larger "
                     "--seq-len, or give --long-records split or truncate.",
                     dataset.locate(index), formatCount(length, "token"),
                     formatCount(rules.rowLength));
    bool splits =
        rule == LongRecords::Split || (rule == LongRecords::Auto && isText);
    ++(splits ? counts.splitRecords : counts.truncatedRecords);
    kept = splits ? length : rules.rowLength;
  }
  ++counts.records;
  counts.tokens += kept;
  counts.droppedTokens += length - kept;

  for (int64_t start = 0; start < kept; start += rules.rowLength) {
    int64_t size = std::min(rules.rowLength, kept - start);
    auto labels = (isText ? record.tokens : record.labels).subspan(start, size);
    // Only a record with labels that is cut has to be read for its count.
    int64_t targets = size == length ? record.targets
                      : isText       ? size - 1
                                     : countTargets(labels);
    counts.targets += targets;
    take(Sequence{record.tokens.subspan(start, size), labels.subspan(1),
                  targets});
  }
}

} // namespace

DataCounts &DataCounts::operator+=(const DataCounts &other) {
  records += other.records;
  tokens += other.tokens;
  targets += other.targets;
  splitRecords += other.splitRecords;
  truncatedRecords += other.truncatedRecords;
  droppedTokens += other.droppedTokens;
  return *this;
}

std::string DataCounts::describe() const {
  std::string text =
      fmt::format("{}, {}, {}", formatCount(records, "record"),
                  formatCount(tokens, "token"), formatCount(targets, "label"));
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
      totals.targets += sequence.targets;
    }
  }
  return totals;
}

void Packer::count(const PackingRules &rules, const Dataset &dataset,
                   int64_t index, DataCounts &counts) {
  cut(rules, dataset, index, counts, [](const Sequence &) {});
}

bool Packer::isFull(const PackingRules &rules, const DataCounts &counts) {
  return counts.records >= rules.windowRecords &&
         counts.tokens >= minWindowRows * rules.rowLength;
}

void Packer::add(const Dataset &dataset, int64_t index, int64_t place) {
  cut(rules, dataset, index, added, [&](Sequence sequence) {
    sequence.record = place;
    sequences.push_back(sequence);
  });
}

std::vector<Row> Packer::pack() {
  std::ranges::stable_sort(sequences, std::greater(), &Sequence::length);
  std::vector<Row> rows;
  std::set<std::pair<int64_t, size_t>> roomAndRow;
  for (const Sequence &sequence : sequences) {
    auto fit = roomAndRow.lower_bound({sequence.length(), 0});
    if (fit == roomAndRow.end()) {
      fit = roomAndRow.emplace(rules.rowLength, rows.size()).first;
      rows.emplace_back();
    }
    auto node = roomAndRow.extract(fit);
    auto &[room, row] = node.value();
    rows[row].push_back(sequence);
    room -= sequence.length();
    if (room > 0)
      roomAndRow.insert(std::move(node));
  }
  return rows;
}

} // namespace sprun
