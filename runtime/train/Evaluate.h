#ifndef SPRUN_TRAIN_EVALUATE_H
#define SPRUN_TRAIN_EVALUATE_H

#include "train/Corpus.h"
#include "train/PairMetrics.h"

#include <set>

namespace sprun {

struct RecordScore {
  double summedLoss = 0;
  int64_t targets = 0;
  /// Of its answers, if it has any.
  std::vector<float> rewards;
};

struct Evaluation {
  double loss;
  DataCounts counts;
  PairMetrics ranking;
  std::set<int32_t> answerEndings;

  /// As the fields of a JSON object, without its braces.
  std::string fields() const;
};

/// If `scores` is given, the root fills it with one for each record.
Evaluation evaluate(Job &job, WindowSource &source,
                    std::vector<RecordScore> *scores = nullptr);

/// Throws what `runEval` would for bad input, and does no more.
void checkEval(Job &job);

/// `sprun eval`.
void runEval(Job &job);

} // namespace sprun

#endif // SPRUN_TRAIN_EVALUATE_H
