#include "data/tasks/Preferences.h"

#include "data/BatchBuilder.h"
#include "data/StoreShard.h"
#include "data/tasks/Documents.h"
#include "support/JsonLine.h"
#include "support/Text.h"

#include <cmath>

namespace sprun::tasks {
namespace {

/// Truncates a long record: first the start of its prompt, and then the answers
/// in proportion. Each answer keeps its last token. The result has no answers
/// if even those do not fit.
Sequence fitGroup(const PackingRules &rules, const Record &record,
                  uint32_t answersPerCopy) {
  int64_t prompt = std::ssize(record.tokens),
          least = std::min<int64_t>(prompt, 1);
  int64_t count = std::ssize(record.answerLengths);
  int64_t copies = (count + answersPerCopy - 1) / answersPerCopy;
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
                 .answersPerCopy = answersPerCopy};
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

/// A sliding window hides a key of the prompt from the end of each long answer,
/// and a key's mask has two intervals. One covers the last answer's end with
/// the rest of the row, so at most one other answer may be long.
bool hasRoomForWindow(const Sequence &group, int64_t window) {
  return group.answers.empty() ||
         std::count_if(group.answers.begin(), group.answers.end() - 1,
                       [&](const Answer &answer) {
                         return std::ssize(group.tokens) + answer.length() >
                                window;
                       }) <= 1;
}

/// LongRoPE rotates the prompt by the length of the whole sequence, so a short
/// sequence and a long one cannot share it.
bool hasShortAndLong(const Sequence &group, int64_t shortLength) {
  auto isLong = [&](const Answer &answer) {
    return std::ssize(group.tokens) + answer.length() > shortLength;
  };
  return std::ranges::any_of(group.answers, isLong) &&
         !std::ranges::all_of(group.answers, isLong);
}

/// The mean of -log sigmoid(better - worse) over a record's pairs. The kernel
/// sums it only over a whole micro-batch.
double rankingLoss(std::span<const float> rewards) {
  double sum = 0, pairs = 0;
  for (size_t better = 0; better < rewards.size(); ++better) {
    for (float worse : rewards.subspan(better + 1)) {
      double lead = rewards[better] - worse;
      sum += std::log1p(std::exp(-std::abs(lead))) - std::min(lead, 0.0);
      ++pairs;
    }
  }
  return sum / pairs;
}

} // namespace

Record PreferenceTask::parse(JsonRecord &line, const RecordRules &rules) const {
  if (!line.has("prompt_ids"))
    throw line.lacks("prompt_ids");
  std::span<const int32_t> prompt = line.readIds("prompt_ids");
  refuseOwnMask(line, /*isCausal=*/true);
  std::vector<int32_t> &answers = line.makeList("answers"),
                       &lengths = line.makeList("answer lengths");
  auto add = [&](std::span<const int32_t> answer, std::string_view name) {
    if (answer.empty())
      throw badInput("{} is empty", name);
    answers.insert(answers.end(), answer.begin(), answer.end());
    lengths.push_back(static_cast<int32_t>(answer.size()));
  };
  if (line.has("ranked_ids")) {
    for (const auto &answer : line.readIdLists("ranked_ids", "answers"))
      add(answer, fmt::format("ranked_ids[{}]", lengths.size()));
    if (lengths.size() < 2)
      throw badInput("ranked_ids must have at least two answers");
  } else {
    for (std::string_view key : {"chosen_ids", "rejected_ids"}) {
      if (!line.has(key))
        throw line.lacks(key);
      add(line.readIds(key), key);
    }
  }
  return {.tokens = prompt, .answers = answers, .answerLengths = lengths};
}

StoredRecords PreferenceTask::readShard(const StoreShard &shard) const {
  return {.tokens = shard.readLists("prompt_ids"),
          .answers = shard.readLists("answer_ids"),
          .answerLengths = shard.readLists("answer_lengths")};
}

bool PreferenceTask::isWellFormed(const Record &record) const {
  std::span<const int32_t> lengths = record.answerLengths;
  return lengths.size() >= 2 && std::ranges::min(lengths) >= 1 &&
         std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) ==
             std::ssize(record.answers);
}

void PreferenceTask::cut(const PackingRules &rules, const Dataset &dataset,
                         int64_t index, DataCounts &counts,
                         std::vector<Sequence> *sequences) const {
  Record record = dataset.at(index);
  Sequence group = fitGroup(rules, record, /*answersPerCopy=*/UINT32_MAX);
  if (!hasRoomForWindow(group, rules.attentionWindow))
    group = fitGroup(rules, record, /*answersPerCopy=*/2);
  // A recurrent layer's state cannot go back to the end of the prompt.
  if (rules.isRecurrent || hasShortAndLong(group, rules.shortLength))
    group = fitGroup(rules, record, /*answersPerCopy=*/1);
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
    group.targets += countTargets(answer);
    counts.longest = std::max(counts.longest, prompt - lost + answer.length());
  }
  if (dropped > 0) {
    checkMayCut(rules, dataset, index, wanted,
                prompt + std::ranges::max(record.answerLengths));
    ++counts.truncatedRecords;
    counts.droppedTokens += dropped;
  }
  ++counts.records;
  counts.tokens += group.length();
  counts.targets += group.targets;
  counts.pairs += group.pairs();
  group.source.fields = record.fields;
  if (sequences)
    sequences->push_back(std::move(group));
}

/// Each answer has a slot, and its positions go on from the prompt's.
void PreferenceTask::place(const Sequence &group, Seat seat, float weight,
                           BatchBuilder &batch) const {
  batch.placeRankings(std::ssize(group.answers), weight,
                      rewardScale(batch.loss), seat);
  int64_t shared = sharedLength(group);
  TargetSource source{.fields = group.source.fields, .isByToken = false};
  group.forEachCopy([&](std::span<const Answer> answers) {
    Seat start = seat;
    batch.placeTokens(group.tokens.first(shared), /*position=*/0, seat);
    seat.column += shared;
    for (const Answer &answer : answers) {
      placeAnswer(group, answer, seat, weight, source, batch);
      batch.placeAnswerRank(source.entry++, answer.length(), seat);
      seat.column += answer.length();
      ++seat.slot;
    }
    batch.placeLength(std::ssize(group.tokens) + answers.front().length(),
                      seat.column - start.column, start);
  });
}

/// A third for the prompt, and a third for each of two answers.
std::optional<Sequence>
PreferenceTask::makeExample(std::span<const int32_t> ids, uint64_t seed) const {
  size_t third = ids.size() / 3;
  if (third == 0)
    return std::nullopt;
  Sequence group{ids.first(ids.size() - 2 * third)};
  for (std::span answer : {ids.last(2 * third).first(third), ids.last(third)})
    group.answers.push_back({answer.first(third - 1), answer.back()});
  return group;
}

std::string PreferenceTask::formatScore(const RecordScore &score) const {
  const std::vector<float> &rewards = score.slots.find(traits.score)->second;
  Json list = Json::array();
  for (float reward : rewards)
    list.push_back(jsonNumber(reward));
  return formatJsonLine(
      {{"loss", jsonNumber(rankingLoss(rewards))}, {"rewards", list}});
}

} // namespace sprun::tasks
