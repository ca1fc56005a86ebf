// The names by which the runtime finds its way in a plan.

#ifndef SPRUN_PLAN_TRAININGCONTRACT_H
#define SPRUN_PLAN_TRAININGCONTRACT_H

#include "plan/Objective.h"
#include "plan/Plan.h"

namespace sprun {

namespace programs {
constexpr std::string_view loadWeights = "load_weights";
/// Only a plan with a frozen reference has this one.
constexpr std::string_view freezeWeights = "freeze_weights";
constexpr std::string_view resetOptimizer = "reset_optimizer";
constexpr std::string_view beginStep = "begin_step";
constexpr std::string_view microBatch = "micro_batch";
constexpr std::string_view update = "update";
constexpr std::string_view evaluate = "evaluate";
} // namespace programs

namespace inputs {
constexpr std::string_view tokens = "tokens";
constexpr std::string_view positions = "positions";
constexpr std::string_view tokenTypes = "token_types";
constexpr std::string_view noise = "noise";
/// The name of a mask with a window goes on from this.
constexpr std::string_view mask = "mask";
constexpr std::string_view targetPositions = "target_positions";
constexpr std::string_view targetLabels = "target_labels";
constexpr std::string_view targetWeights = "target_weights";
constexpr std::string_view targetSlots = "target_slots";
constexpr std::string_view rankings = "rankings";
constexpr std::string_view optimizer = "optimizer";
} // namespace inputs

/// Its name, which the parts of a tensor share, made unique.
inline std::string keyOf(const Parameter &parameter) {
  int64_t start = parameter.checkpoint_start;
  return parameter.name + (start ? ":" + std::to_string(start) : "");
}

namespace outputs {
constexpr std::string_view loss = "loss";
constexpr std::string_view gradNorm = "grad_norm";
constexpr std::string_view slotLosses = "slot_losses";
constexpr std::string_view accuracy = "accuracy";
constexpr std::string_view margin = "margin";
constexpr std::string_view rewards = "rewards";
inline std::string gradient(const Parameter &parameter) {
  return "gradient/" + keyOf(parameter);
}
} // namespace outputs

/// The mask holds these for each key. A query is masked if the key is causal
/// and comes after it, or if it lies in either half-open interval.
enum MaskPlane { Causal, FirstStart, FirstEnd, SecondStart, SecondEnd };
constexpr int64_t maskPlanes = 5;

/// The rankings hold these for each slot. A group's answers have neighbouring
/// slots, the best first; the first two count those before and after this one.
enum RankingPlane { BetterAnswers, WorseAnswers, PairWeight, RewardScale };
constexpr int64_t rankingPlanes = 4;

/// The optimizer input.
struct OptimizerSettings {
  float learningRate;
  /// These two are 1 - beta, which f32 holds far more exactly than beta.
  float firstRate;
  float secondRate;
  float epsilon;
  float weightDecay;
  /// The largest gradient norm, or 0 for any.
  float clip;
  /// These two are 1 - beta^step.
  float firstCorrection;
  float secondCorrection;
};

Objective objectiveOf(const Plan &plan);

/// Throws unless the plan has what training and evaluation need.
void checkTrainingContract(const Plan &plan);

} // namespace sprun

#endif // SPRUN_PLAN_TRAININGCONTRACT_H
