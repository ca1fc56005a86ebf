// How well a model ranks answers.

#ifndef SPRUN_TRAIN_PAIRMETRICS_H
#define SPRUN_TRAIN_PAIRMETRICS_H

#include "exec/Executor.h"

namespace sprun {

struct PairMetrics {
  /// Adds the outputs of a program that has just run on `count` pairs.
  void add(Executor &executor, std::string_view program, int64_t count);

  /// As fields of a JSON object, each after a comma. Empty with no pairs.
  std::string fields() const;
  /// For a line of progress. Empty with no pairs.
  std::string describe() const;

  int64_t pairs = 0, correct = 0;
  double summedMargin = 0;
};

} // namespace sprun

#endif // SPRUN_TRAIN_PAIRMETRICS_H
