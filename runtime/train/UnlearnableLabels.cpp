#include "train/UnlearnableLabels.h"

#include "data/BatchShape.h"
#include "plan/StoredTensors.h"
#include "plan/TrainingContract.h"
#include "support/Hash.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <cmath>
#include <ranges>
#include <set>
#include <unordered_map>

namespace sprun {
namespace {

/// The start of each row of a table with a row for each token.
class TableSample {
public:
  TableSample(const Parameter &table, const WeightSource &weights)
      : count(table.master->global_shape[0]),
        width(std::min<int64_t>(table.master->global_shape[1], 64)),
        values(count * width), mean(width), zero(width) {
    for (int64_t token = 0; token < count; ++token) {
      std::span<float> start = std::span(values).subspan(token * width, width);
      weights.read(table, token * table.master->global_shape[1], start);
      ++copies[hashOf(token)];
      for (int64_t column = 0; column < width; ++column)
        mean[column] += start[column] / static_cast<float>(count);
    }
    weights.release();
    for (int64_t token = 0; token < count; ++token)
      spread += distance(row(token), mean) / static_cast<double>(count);
  }

  /// Untrained rows are left at zero, set to the mean of the others, or alike.
  /// Those that are only nearly alike come in runs of reserved tokens.
  bool isUntrained(int64_t token) const {
    auto isNear = [&](std::span<const float> other) {
      return distance(row(token), other) < 0.02 * spread;
    };
    constexpr int64_t reach = 16;
    for (int64_t other = std::max<int64_t>(token - reach, 0);
         other <= std::min(token + reach, count - 1); ++other)
      if (other != token && isNear(row(other)))
        return true;
    return isNear(zero) || isNear(mean) || copies.at(hashOf(token)) > 1;
  }

private:
  std::span<const float> row(int64_t token) const {
    return std::span(values).subspan(token * width, width);
  }

  uint64_t hashOf(int64_t token) const {
    return hashBytes({reinterpret_cast<const char *>(row(token).data()),
                      row(token).size_bytes()});
  }

  static double distance(std::span<const float> one,
                         std::span<const float> other) {
    double sum = 0;
    for (size_t index = 0; index < one.size(); ++index)
      sum += (one[index] - other[index]) * (one[index] - other[index]);
    return std::sqrt(sum);
  }

  int64_t count, width;
  std::vector<float> values, mean, zero;
  /// The mean distance of a row from the mean row.
  double spread = 0;
  std::unordered_map<uint64_t, int64_t> copies;
};

std::set<int32_t> collectLabels(std::span<const Row> rows, int64_t vocabulary) {
  std::vector<bool> isLabel(vocabulary);
  auto mark = [&](std::span<const int32_t> tokens) {
    for (int32_t token : tokens)
      if (token >= 0 && token < vocabulary)
        isLabel[token] = true;
  };
  for (const Row &row : rows) {
    for (const Sequence &sequence : row) {
      mark(sequence.labels);
      for (const Answer &answer : sequence.answers) {
        mark(answer.body);
        mark({&answer.last, 1});
      }
    }
  }
  std::set<int32_t> labels;
  for (int32_t token = 0; token < vocabulary; ++token)
    if (isLabel[token])
      labels.insert(labels.end(), token);
  return labels;
}

} // namespace

std::optional<std::string> findUnlearnableLabels(const Plan &plan,
                                                 const WeightSource &weights,
                                                 std::span<const Row> rows) {
  Head head = plan.model->head;
  std::map<std::string, Adapter> adapters = findAdapters(plan);
  if (adapters.empty() || weights.seed ||
      (head != Head::NextToken && head != Head::MaskedToken))
    return std::nullopt;
  int64_t vocabulary = BatchShape(plan).vocabulary;
  std::set<int32_t> untrained;
  std::set<std::string> tables;
  for (const Parameter &table : plan.parameters) {
    const Shape &shape = table.master->global_shape;
    if (!table.is_frozen || adapters.contains(table.name) ||
        shape.size() != 2 || shape[0] != vocabulary)
      continue;
    TableSample sample(table, weights);
    for (int32_t token : collectLabels(rows, vocabulary)) {
      if (sample.isUntrained(token)) {
        untrained.insert(token);
        tables.insert(printable(table.name));
      }
    }
  }
  if (untrained.empty())
    return std::nullopt;
  return fmt::format(
      "the labels have {} with untrained rows in {}, such as {}. LoRA freezes "
      "those rows, so the model cannot learn to write or tell apart these "
      "tokens. Give spcc --train-modules embed_tokens,lm_head, or start from a "
      "model or a chat "
      "template whose tokens are trained.",
      formatCount(std::ssize(untrained), "token"), fmt::join(tables, " and "),
      fmt::join(untrained | std::views::take(5), ", "));
}

} // namespace sprun
