#include "data/Packer.h"

#include "support/Error.h"
#include "support/Text.h"

#include <set>

namespace sprun {
namespace {

constexpr int64_t minWindowRows = 128;

void checkMayCut(const PackingRules &rules, const Dataset &dataset,
                 int64_t index, int64_t length) {
  if (rules.longRecords == LongRecords::Refuse)
    throw badInput("{}: has {}, and a row has {}. Compile with a larger "
                   "--seq-len, or give --long-records split or truncate.",
                   dataset.locate(index), formatCount(length, "token"),
                   formatCount(rules.rowLength));
}

/// A long group loses the start of its prompt first, and then the answers lose
/// their ends in proportion. Each of them keeps its last token.
Sequence fitGroup(const PackingRules &rules, const Dataset &dataset,
                  int64_t index, const Record &record, DataCounts &counts) {
  int64_t prompt = std::ssize(record.tokens), all = std::ssize(record.answers);
  int64_t count = std::ssize(record.answerLengths);
  int64_t keptPrompt =
      std::clamp(rules.rowLength - all, std::min<int64_t>(prompt, 1), prompt);
  int64_t keptAnswers = std::min(all, rules.rowLength - keptPrompt);
  if (keptAnswers < count)
    throw badInput(
        "{}: has {}, and a row of {} has no room for a token of each",
        dataset.locate(index), formatCount(count, "answer"),
        formatCount(rules.rowLength));
  if (prompt + all > rules.rowLength) {
    checkMayCut(rules, dataset, index, prompt + all);
    ++counts.truncatedRecords;
    counts.droppedTokens += prompt + all - rules.rowLength;
  }

  Sequence group{.tokens = record.tokens.last(keptPrompt),
                 .targets =
                     rules.objective == Objective::Dpo ? keptAnswers : count};
  // Rounding the running total, and not each share, fills the row exactly.
  auto keptOf = [&](int64_t bodyTokens) {
    return all == count ? 0
                        : bodyTokens * (keptAnswers - count) / (all - count);
  };
  std::span<const int32_t> rest = record.answers;
  int64_t before = 0;
  for (int32_t length : record.answerLengths) {
    group.answers.push_back(
        {rest.first(keptOf(before + length - 1) - keptOf(before)),
         rest[length - 1]});
    rest = rest.subspan(length);
    before += length - 1;
  }
  ++counts.records;
  counts.tokens += group.length();
  counts.targets += group.targets;
  counts.pairs += group.pairs();
  return group;
}

/// Calls `take` with each sequence that a record becomes.
template <typename Take>
void cut(const PackingRules &rules, const Dataset &dataset, int64_t index,
         DataCounts &counts, Take take) {
  Record record = dataset.at(index);
  if (ranksAnswers(rules.objective))
    return take(fitGroup(rules, dataset, index, record, counts));
  bool isText = record.labels.empty();
  int64_t length = std::ssize(record.tokens), kept = length;
  if (length > rules.rowLength) {
    checkMayCut(rules, dataset, index, length);
    LongRecords rule = rules.longRecords;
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
                  targets, /*record=*/0, record.mask, start});
  }
}

} // namespace

DataCounts &DataCounts::operator+=(const DataCounts &other) {
  records += other.records;
  tokens += other.tokens;
  targets += other.targets;
  pairs += other.pairs;
  splitRecords += other.splitRecords;
  truncatedRecords += other.truncatedRecords;
  droppedTokens += other.droppedTokens;
  return *this;
}

std::string DataCounts::describe() const {
  std::string text = fmt::format("{}, {}, {}", formatCount(records, "record"),
                                 formatCount(tokens, "token"),
                                 pairs ? formatCount(pairs, "pair")
                                       : formatCount(targets, "label"));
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
      totals.pairs += sequence.pairs();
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
    sequences.push_back(std::move(sequence));
  });
}

std::vector<Row> Packer::pack() {
  // Sorted apart from the sequences, which are much larger.
  std::vector<std::pair<int64_t, const Sequence *>> bySize;
  bySize.reserve(sequences.size());
  for (const Sequence &sequence : sequences)
    bySize.emplace_back(sequence.needsOwnRow() ? rules.rowLength
                                               : sequence.length(),
                        &sequence);
  std::ranges::stable_sort(bySize, std::greater(),
                           [](const auto &entry) { return entry.first; });
  std::vector<Row> rows;
  std::set<std::pair<int64_t, size_t>> roomAndRow;
  for (auto [size, sequence] : bySize) {
    auto fit = roomAndRow.lower_bound({size, 0});
    if (fit == roomAndRow.end()) {
      fit = roomAndRow.emplace(rules.rowLength, rows.size()).first;
      rows.emplace_back();
    }
    auto node = roomAndRow.extract(fit);
    auto &[room, row] = node.value();
    rows[row].push_back(*sequence);
    room -= size;
    if (room > 0)
      roomAndRow.insert(std::move(node));
  }
  return rows;
}

} // namespace sprun
