// What a plan trains for, which decides how records become inputs.

#ifndef SPRUN_PLAN_OBJECTIVE_H
#define SPRUN_PLAN_OBJECTIVE_H

#include <string_view>

namespace sprun {

enum class Objective { NextToken, Reward, Dpo, MaskedToken, Classify };

/// Whether records are a prompt and its ranked answers.
constexpr bool ranksAnswers(Objective objective) {
  return objective == Objective::Reward || objective == Objective::Dpo;
}

/// Whether a token sees all of its document.
constexpr bool isBidirectional(Objective objective) {
  return objective == Objective::MaskedToken ||
         objective == Objective::Classify;
}

/// The values of --task, in the order of the objectives.
constexpr std::string_view taskNames[] = {"lm", "reward", "dpo", "mlm",
                                          "classify"};

constexpr std::string_view nameOf(Objective objective) {
  return taskNames[static_cast<int>(objective)];
}

} // namespace sprun

#endif // SPRUN_PLAN_OBJECTIVE_H
