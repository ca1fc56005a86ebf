// Finds the fastest candidate for each of a plan's launches that has several.

#ifndef SPRUN_ENGINE_TUNER_H
#define SPRUN_ENGINE_TUNER_H

#include "engine/Workbench.h"
#include "exec/Executor.h"
#include "plan/Candidates.h"
#include "support/Notify.h"

namespace sprun {

/// For each candidate, its seconds in each round.
using RoundTimes = std::vector<std::vector<double>>;

/// The candidate with the best median among those that clearly beat the first:
/// by 2% or more, in all rounds but one. If none does, it is the first.
int64_t chooseWinner(const RoundTimes &times);

class Tuner {
public:
  /// The executor has run a micro-batch, whose masks are kept. It can then go,
  /// and leave its memory to the candidates.
  Tuner(const Plan &plan, Executor &executor);

  /// All ranks call this together, and get the same winners from the sum of
  /// their times. A launch with one candidate on this device has no entry.
  Winners findWinners(const BackendOptions &options, const Notify &warn) const;

private:
  struct Variant {
    Specimen specimen;
    int64_t launches = 0;
  };
  /// Launches with one key can differ in their strides, their alignment and
  /// their masks. The winner is the fastest over all of them.
  using Variants = std::map<std::vector<int64_t>, Variant>;

  /// Empty if there is no choice.
  static RoundTimes timeCandidates(const Variants &variants,
                                   const Winners &earlier, Workbench &bench);

  std::map<std::string, Variants> byKey;
  int64_t mostBytes = 0;
};

} // namespace sprun

#endif // SPRUN_ENGINE_TUNER_H
