// The names and layouts that the compiler and the runtime agree on.
// docs/plan-format.md describes them.

#ifndef SPRUN_SCHEMA_CONTRACT_H
#define SPRUN_SCHEMA_CONTRACT_H

#include <array>
#include <cstdint>
#include <string_view>

namespace sprun {

namespace programs {
constexpr std::string_view loadWeights = "load_weights";
/// Only in a plan that keeps a frozen copy of the weights as a reference.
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
/// A mask with a sliding window of N is named "mask/N".
constexpr std::string_view mask = "mask";
/// "is_long/N" marks the tokens of documents that are longer than N.
constexpr std::string_view isLong = "is_long";
constexpr std::string_view isToken = "is_token";
/// Marks the tokens at which a recurrent layer's state starts anew.
constexpr std::string_view starts = "starts";
constexpr std::string_view rowWeights = "row_weights";
constexpr std::string_view targetPositions = "target_positions";
constexpr std::string_view targetLabels = "target_labels";
constexpr std::string_view targetWeights = "target_weights";
constexpr std::string_view targetSlots = "target_slots";
constexpr std::string_view rankings = "rankings";
constexpr std::string_view answerRanks = "answer_ranks";
/// "field/KEY" has a record's values at its targets' columns, and
/// "target_field/KEY" in the list of targets.
constexpr std::string_view field = "field";
constexpr std::string_view targetField = "target_field";
/// "setting/NAME" has a run's setting in every column.
constexpr std::string_view setting = "setting";
/// How many of the likeliest tokens an evaluation is to find.
constexpr std::string_view topK = "top_k";
constexpr std::string_view optimizer = "optimizer";
} // namespace inputs

/// The keys of records that the built-in losses read, and that sprun writes.
namespace keys {
constexpr std::string_view weights = "weights";
constexpr std::string_view advantages = "advantages";
constexpr std::string_view logProbs = "logprobs";
constexpr std::string_view referenceLogProbs = "reference_logprobs";
constexpr std::string_view teacherIds = "teacher_ids";
constexpr std::string_view teacherLogProbs = "teacher_logprobs";
} // namespace keys

/// The most numbers that a field, or the likeliest tokens, have for a target.
constexpr int64_t maxFieldWidth = 256;

namespace outputs {
constexpr std::string_view loss = "loss";
constexpr std::string_view gradNorm = "grad_norm";
constexpr std::string_view slotLosses = "slot_losses";
constexpr std::string_view accuracy = "accuracy";
constexpr std::string_view tokenAccuracy = "token_accuracy";
constexpr std::string_view margin = "margin";
constexpr std::string_view rewards = "rewards";
constexpr std::string_view routerLoss = "router_loss";
/// An evaluation's [rows, seq, 1], with each target's log-probability.
constexpr std::string_view tokenLogProbs = "tokens/log_probs";
/// Its [rows, seq, slices, 2 K]. Each slice of the vocabulary has K
/// log-probabilities, the greatest first, and then their tokens.
constexpr std::string_view likeliestTokens = "tokens/likeliest";
/// The update's "expert_counts/N" has how often a step's tokens chose each
/// expert of the layers with N experts, as [layers, ranks, a rank's experts].
constexpr std::string_view expertCounts = "expert_counts/";
} // namespace outputs

/// The tensors that a trained parameter has. Outputs and checkpoints name each
/// "KIND/PARAMETER", as in "first_moment/model.norm.weight".
namespace states {
constexpr std::string_view weight = "weight";
constexpr std::string_view gradient = "gradient";
constexpr std::string_view firstMoment = "first_moment";
constexpr std::string_view secondMoment = "second_moment";
} // namespace states

/// What the optimizer input can hold.
namespace settings {
constexpr std::string_view learningRate = "learning_rate";
/// 1 - beta, which f32 holds far more exactly than beta.
constexpr std::string_view firstRate = "one_minus_beta1";
constexpr std::string_view secondRate = "one_minus_beta2";
constexpr std::string_view epsilon = "epsilon";
constexpr std::string_view weightDecay = "weight_decay";
/// The largest gradient norm, or 0 for no clipping.
constexpr std::string_view clip = "clip";
/// Adam's bias corrections, 1 - beta^step.
constexpr std::string_view firstCorrection = "bias_correction1";
constexpr std::string_view secondCorrection = "bias_correction2";

constexpr std::array all = {learningRate,    firstRate,       secondRate,
                            epsilon,         weightDecay,     clip,
                            firstCorrection, secondCorrection};
} // namespace settings

namespace adamw {
constexpr std::string_view name = "adamw";
constexpr std::array stateNames = {states::firstMoment, states::secondMoment};
/// In the order of OptimizerSettings.
constexpr std::array settingNames = {
    settings::learningRate,    settings::firstRate,       settings::secondRate,
    settings::epsilon,         settings::weightDecay,     settings::clip,
    settings::firstCorrection, settings::secondCorrection};
} // namespace adamw

/// The optimizer input, as the adamw kernel reads it.
struct OptimizerSettings {
  float learningRate;
  float firstRate;
  float secondRate;
  float epsilon;
  float weightDecay;
  float clip;
  float firstCorrection;
  float secondCorrection;
};
static_assert(sizeof(OptimizerSettings) ==
              adamw::settingNames.size() * sizeof(float));

/// The mask holds these for each key. A query is masked if the key is causal
/// and comes after it, or if it lies in either half-open interval.
enum MaskPlane { Causal, FirstStart, FirstEnd, SecondStart, SecondEnd };
constexpr int64_t maskPlanes = 5;

/// The rankings hold these for each slot. A prompt's answers have neighbouring
/// slots, the best first; the first two planes count the answers before and
/// after this one.
enum RankingPlane { BetterAnswers, WorseAnswers, PairWeight, RewardScale };
constexpr int64_t rankingPlanes = 4;

} // namespace sprun

#endif // SPRUN_SCHEMA_CONTRACT_H
