#include "data/Packer.h"

#include "support/Error.h"
#include "support/Text.h"

#include <set>

namespace sprun {
namespace {

constexpr int64_t minWindowRows = 128;

/// `length` is in the row, and `positions` is of the longest document in it.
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

/// A long group loses the start of its prompt first, and then the answers lose
/// their ends in proportion. Each of them keeps its last token.
Sequence fitGroup(const PackingRules &rules, const Record &record,
                  bool repeatsPrompt) {
  int64_t prompt = std::ssize(record.tokens),
          least = std::min<int64_t>(prompt, 1);
  int64_t count = std::ssize(record.answerLengths);
  int64_t copies = repeatsPrompt ? (count + 1) / 2 : 1;
  auto capped = [&](int64_t length) {
    return std::min(length, rules.positions - least);
  };
  int64_t all = 0;
  for (int32_t length : record.answerLengths)
    all += capped(length);
  int64_t room =
      std::min((rules.rowLength - all) / copies,
               rules.positions - std::ranges::max(record.answerLengths));
  int64_t keptPrompt = std::clamp(room, least, prompt);
  int64_t keptAnswers = std::min(all, rules.rowLength - copies * keptPrompt);
  if (keptAnswers < count)
    return {};

  Sequence group{.tokens = record.tokens.last(keptPrompt),
                 .targets =
                     rules.objective == Objective::Dpo ? keptAnswers : count,
                 .repeatsPrompt = repeatsPrompt};
  // Rounding the running total, and not each share, fills the row exactly.
  auto keptOf = [&](int64_t bodyTokens) {
    return all == count ? 0
                        : bodyTokens * (keptAnswers - count) / (all - count);
  };
  std::span<const int32_t> rest = record.answers;
  int64_t before = 0;
  for (int32_t length : record.answerLengths) {
    int64_t after = before + capped(length) - 1;
    group.answers.push_back(
        {rest.first(keptOf(after) - keptOf(before)), rest[length - 1]});
    rest = rest.subspan(length);
    before = after;
  }
  return group;
}

/// A window hides a key of the prompt from the end of each long answer. The
/// last answer's end joins the rest of the row, which leaves one interval.
bool hasRoomForWindow(const Sequence &group, int64_t window) {
  return group.answers.empty() ||
         std::count_if(group.answers.begin(), group.answers.end() - 1,
                       [&](const Answer &answer) {
                         return std::ssize(group.tokens) + answer.length() >
                                window;
                       }) <= 1;
}

Sequence cutGroup(const PackingRules &rules, const Dataset &dataset,
                  int64_t index, const Record &record, DataCounts &counts) {
  Sequence group = fitGroup(rules, record, /*repeatsPrompt=*/false);
  if (!hasRoomForWindow(group, rules.attentionWindow))
    group = fitGroup(rules, record, /*repeatsPrompt=*/true);
  if (group.answers.empty())
    throw badInput(
        "{}: has {}, and a row of {} has no room for a token of each",
        dataset.locate(index),
        formatCount(std::ssize(record.answerLengths), "answer"),
        formatCount(rules.rowLength));

  int64_t prompt = std::ssize(record.tokens),
          lost = prompt - std::ssize(group.tokens);
  int64_t dropped = lost + std::ssize(record.answers),
          wanted = std::ssize(record.answers);
  group.forEachCopy([&](auto) { wanted += prompt; });
  for (const Answer &answer : group.answers) {
    dropped -= answer.length();
    counts.longest = std::max(counts.longest, prompt - lost + answer.length());
  }
  if (dropped > 0) {
    checkMayCut(rules, dataset, index, wanted,
                prompt + std::ranges::max(record.answerLengths));
    ++counts.truncatedRecords;
    counts.droppedTokens += dropped;
  }
  counts.tokens += group.length();
  counts.targets += group.targets;
  counts.pairs += group.pairs();
  return group;
}

/// The record's `size` tokens from `start` on.
Sequence takePiece(const Record &record, Objective objective, int64_t start,
                   int64_t size) {
  auto piece = [&](std::span<const int32_t> list) {
    return list.empty() ? list : list.subspan(start, size);
  };
  Sequence sequence{.tokens = piece(record.tokens),
                    .mask = record.mask,
                    .start = start,
                    .tokenTypes = piece(record.tokenTypes)};
  if (isBidirectional(objective)) {
    sequence.mask.isCausal = false;
    sequence.labels =
        objective == Objective::Classify ? record.labels : piece(record.labels);
    sequence.targets = countLabels(sequence.labels);
    return sequence;
  }
  bool isText = record.labels.empty();
  sequence.labels = piece(isText ? record.tokens : record.labels).subspan(1);
  // Only a record with labels that is cut has to be read for its count.
  sequence.targets = size == std::ssize(record.tokens) ? record.targets
                     : isText ? size - 1
                              : countLabels(sequence.labels);
  return sequence;
}

/// Calls `take` with each sequence that a record becomes.
template <typename Take>
void cut(const PackingRules &rules, const Dataset &dataset, int64_t index,
         DataCounts &counts, Take take) {
  Record record = dataset.at(index);
  ++counts.records;
  if (ranksAnswers(rules.objective))
    return take(cutGroup(rules, dataset, index, record, counts));
  int64_t length = std::ssize(record.tokens), kept = length;
  int64_t limit = std::min(rules.rowLength, rules.positions);
  if (length > limit) {
    checkMayCut(rules, dataset, index, length, length);
    LongRecords rule = rules.longRecords;
    bool splits = rules.objective != Objective::Classify &&
                  (rule == LongRecords::Split ||
                   (rule == LongRecords::Auto && record.labels.empty()));
    ++(splits ? counts.splitRecords : counts.truncatedRecords);
    kept = splits ? length : limit;
  }
  if (record.mask.width == 4 && std::min(length, limit) > rules.attentionWindow)
    throw badInput(
        "{}: has four bounds for each token, which leaves none for the "
        "model's sliding window of {}",
        dataset.locate(index), formatCount(rules.attentionWindow));
  if (rules.objective == Objective::MaskedToken && record.labels.empty()) {
    if (!rules.masking.token)
      throw badInput(
          "{}: has no labels, and the model has no tokenizer to name its "
          "mask token. Give --mask-token-id.",
          dataset.locate(index));
    ++counts.maskedRecords;
  }
  counts.tokens += kept;
  counts.droppedTokens += length - kept;
  counts.longest = std::max(counts.longest, std::min(length, limit));

  for (int64_t start = 0; start < kept; start += limit) {
    Sequence sequence = takePiece(record, rules.objective, start,
                                  std::min(limit, kept - start));
    counts.targets += sequence.targets;
    take(std::move(sequence));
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
  maskedRecords += other.maskedRecords;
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
