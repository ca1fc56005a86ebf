#include "train/RandomRows.h"

#include "support/Random.h"
#include "train/Feeder.h"
#include "train/Schedule.h"

namespace sprun {

static Sequence makeDocument(std::span<const int32_t> ids, Objective objective,
                             uint64_t seed) {
  static constexpr int32_t classes[] = {0, 1};
  std::span<const int32_t> labels =
      objective == Objective::Classify ? std::span(classes).subspan(seed % 2, 1)
                                       : ids.subspan(1);
  return {.tokens = ids,
          .labels = labels,
          .targets = std::ssize(labels),
          .mask = {.isCausal = !isBidirectional(objective)},
          .seed = seed};
}

static Sequence makeGroup(std::span<const int32_t> ids) {
  size_t third = ids.size() / 3;
  Sequence group{ids.first(ids.size() - 2 * third)};
  for (std::span answer : {ids.last(2 * third).first(third), ids.last(third)})
    group.answers.push_back({answer.first(third - 1), answer.back()});
  return group;
}

RandomRows::RandomRows(const BatchShape &shape, uint64_t seed, Lengths lengths)
    : tokens(passes * shape.rows * shape.rowLength), rows(passes * shape.rows) {
  Random random(seed);
  for (size_t index = 0; index < tokens.size(); ++index)
    tokens[index] = static_cast<int32_t>(random.bits(index) % shape.vocabulary);
  for (int64_t start = 0; start < std::ssize(tokens);) {
    auto drawn = lengths == Longest
                     ? shape.rowLength
                     : static_cast<int64_t>(random.fork(0).bits(start) %
                                            shape.rowLength);
    int64_t length = std::min({drawn + 3, shape.positions,
                               shape.rowLength - start % shape.rowLength});
    std::span document = std::span(tokens).subspan(start, length);
    Row &row = rows[start / shape.rowLength];
    if (!ranksAnswers(shape.objective))
      row.push_back(
          makeDocument(document, shape.objective, random.fork(1).bits(start)));
    else if (length >= 3)
      row.push_back(makeGroup(document));
    start += length;
  }
}

void RandomRows::takeStep(Job &job) const {
  job.executor().run(programs::beginStep);
  Step step({rows}, job.shape);
  Feeder(job, programs::microBatch).run(step, {});
  queueUpdate(job, Schedule(Options(Train, {}, {}), 1).settings(1));
}

} // namespace sprun
