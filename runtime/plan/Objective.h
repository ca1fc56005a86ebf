// What a plan trains for, which decides how records become inputs.

#ifndef SPRUN_PLAN_OBJECTIVE_H
#define SPRUN_PLAN_OBJECTIVE_H

namespace sprun {

enum class Objective { NextToken, Reward, Dpo };

/// Whether records are a prompt and its ranked answers.
constexpr bool ranksAnswers(Objective objective) {
  return objective != Objective::NextToken;
}

} // namespace sprun

#endif // SPRUN_PLAN_OBJECTIVE_H
