// The names by which the runtime finds its way in a plan.

#ifndef SPRUN_PLAN_TRAININGCONTRACT_H
#define SPRUN_PLAN_TRAININGCONTRACT_H

#include "plan/Plan.h"

namespace sprun {

namespace programs {
constexpr std::string_view loadWeights = "load_weights";
constexpr std::string_view resetOptimizer = "reset_optimizer";
constexpr std::string_view beginStep = "begin_step";
constexpr std::string_view microBatch = "micro_batch";
constexpr std::string_view update = "update";
constexpr std::string_view evaluate = "evaluate";
} // namespace programs

namespace inputs {
constexpr std::string_view tokens = "tokens";
constexpr std::string_view positions = "positions";
constexpr std::string_view mask = "mask";
constexpr std::string_view targetPositions = "target_positions";
constexpr std::string_view targetLabels = "target_labels";
constexpr std::string_view targetWeights = "target_weights";
constexpr std::string_view targetSlots = "target_slots";
constexpr std::string_view optimizer = "optimizer";
} // namespace inputs

namespace outputs {
constexpr std::string_view loss = "loss";
constexpr std::string_view gradNorm = "grad_norm";
constexpr std::string_view slotLosses = "slot_losses";
inline std::string gradient(const Parameter &parameter) {
  return "gradient/" + parameter.name;
}
} // namespace outputs

/// The mask holds these for each key. A query is masked if the key is causal
/// and comes after it, or if it lies in either half-open interval.
enum MaskPlane { Causal, FirstStart, FirstEnd, SecondStart, SecondEnd };
constexpr int64_t maskPlanes = 5;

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

/// Throws unless the plan has what training and evaluation need.
void checkTrainingContract(const Plan &plan);

} // namespace sprun

#endif // SPRUN_PLAN_TRAININGCONTRACT_H
