#include "cli/TokenScoreFile.h"

#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <cmath>
#include <ranges>

namespace sprun {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// A record of a token store, which has no line of its own.
OrderedJson describeStored(const Record &record) {
  OrderedJson object = {
      {"input_ids", std::vector(record.tokens.begin(), record.tokens.end())}};
  if (!record.mask.isCausal)
    object["causal"] = false;
  for (auto rest = record.mask.bounds; !rest.empty();
       rest = rest.subspan(record.mask.width))
    object["startend_row_indices"].push_back(
        std::vector(rest.begin(), rest.begin() + record.mask.width));
  return object;
}

/// The record as JSON, without the `replaced` keys and the closing brace.
std::string openRecord(const RecordScore &score,
                       std::span<const std::string_view> replaced) {
  std::string_view line = score.dataset->lineOf(score.index);
  OrderedJson object = line.empty()
                           ? describeStored(score.dataset->at(score.index))
                           : OrderedJson::parse(line);
  for (auto item = object.begin(); item != object.end();)
    item = std::ranges::count(replaced, lowerCase(item.key())) > 0
               ? object.erase(item)
               : std::next(item);
  std::string text = object.dump();
  text.pop_back();
  return text;
}

} // namespace

void TokenScoreFile::check(const EvalOptions &options,
                           const BatchShape &shape) {
  if (!options.tokenScores) {
    for (const AnyOption *option : std::initializer_list<const AnyOption *>{
             &options.topK, &options.logprobsKey})
      if (option->given())
        throw badInput("{} needs --token-scores", option->origin());
    return;
  }
  if (!shape.canScoreTokens)
    throw badInput(
        "{}: this plan of the task {} gives no token scores. Compile "
        "the model again with the default --task.",
        options.tokenScores.origin(), shape.task.traits.name);
  int64_t topK = options.topK.valueOr(0);
  if (topK > shape.vocabulary)
    throw badInput("{} is {}, and the model has {}", options.topK.origin(),
                   topK, formatCount(shape.vocabulary, "token"));
  if (topK > shape.maxTopK)
    throw badInput("{} is {}, and the plan has room for {}. Compile with a "
                   "larger --max-top-k.",
                   options.topK.origin(), topK, shape.maxTopK);
  if (options.scores && weakly_canonical(absolute(*options.scores)) ==
                            weakly_canonical(absolute(*options.tokenScores)))
    throw badInput("{} and {} name the same file", options.scores.origin(),
                   options.tokenScores.origin());
}

TokenScoreFile::TokenScoreFile(const EvalOptions &options)
    : logProbsKey(options.logprobsKey.text()), topK(options.topK.valueOr(0)),
      file(*options.tokenScores) {}

std::string TokenScoreFile::format(const RecordScore &score) const {
  if (!std::ranges::all_of(score.logProbs,
                           [](float x) { return std::isfinite(x); }))
    throw failure("{}: has a log-probability that is not finite. Do the "
                  "weights hold NaN or infinity?",
                  score.dataset->locate(score.index));
  // A token that was cut off has no score, and so must have no label.
  Record record = score.dataset->at(score.index);
  std::vector<int32_t> labels(record.tokens.size(), ignoredLabel);
  std::vector<std::span<const LikelyToken>> likeliest(labels.size());
  for (size_t target = 0; int64_t token : score.scored) {
    labels[token] =
        (record.labels.empty() ? record.tokens : record.labels)[token];
    likeliest[token] =
        std::span(score.likeliest).subspan(target++ * topK, topK);
  }

  std::vector<std::string_view> replaced = {"labels", logProbsKey};
  if (topK > 0)
    replaced.insert(replaced.end(), {keys::teacherIds, keys::teacherLogProbs});
  std::string text = fmt::format(
      R"({},"labels":[{}],"{}":[{}])", openRecord(score, replaced),
      fmt::join(labels, ","), logProbsKey, fmt::join(score.logProbs, ","));
  auto addLists = [&](std::string_view key, auto member) {
    text += fmt::format(R"(,"{}":[)", key);
    for (std::span<const LikelyToken> tokens : likeliest)
      text += fmt::format(
          "[{}],", fmt::join(tokens | std::views::transform(member), ","));
    text.back() = ']';
  };
  if (topK > 0) {
    addLists(keys::teacherIds, &LikelyToken::id);
    addLists(keys::teacherLogProbs, &LikelyToken::logProb);
  }
  return text + "}\n";
}

void TokenScoreFile::write(std::span<RecordScore> scores) {
  for (; written < scores.size(); ++written) {
    RecordScore &score = scores[written];
    file.append(format(score));
    score = {score.targets, std::move(score.slots)};
  }
}

} // namespace sprun
