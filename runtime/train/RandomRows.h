#ifndef SPRUN_TRAIN_RANDOMROWS_H
#define SPRUN_TRAIN_RANDOMROWS_H

#include "train/Job.h"

namespace sprun {

/// Two passes of random documents, for any task.
class RandomRows {
public:
  enum Lengths { AnyLengths, Longest };
  static constexpr int passes = 2;

  RandomRows(const BatchShape &shape, uint64_t seed, Lengths lengths);

  /// Queues an optimizer step on them.
  void takeStep(Job &job) const;

private:
  std::vector<int32_t> tokens;
  std::vector<Row> rows;
};

} // namespace sprun

#endif // SPRUN_TRAIN_RANDOMROWS_H
