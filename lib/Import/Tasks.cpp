// The head and the loss of each task, on any family.

#include "Families.h"

using mlir::Value;

namespace spcc::import {
namespace {

graph::LinearCrossEntropyOp predictTokens(const Decoder &decoder,
                                          ModelBuilder &model) {
  return model.crossEntropy(
      decoder.hidden, decoder.tiedTable ? decoder.tiedTable
                                        : model.matrix("lm_head", decoder.vocab,
                                                       decoder.embed));
}

void buildLanguageModel(Family family, Config &config, ModelBuilder &model) {
  auto losses = predictTokens(family(config, model), model);
  model.output(graph::lossOutputName, losses.getLoss());
  model.output("slot_losses", losses.getSlotLosses());
}

void rank(ModelBuilder &model, Value scores, Value reference = {}) {
  model.enter("ranking");
  auto ranking = model.rankingLoss(scores, reference);
  model.output(graph::lossOutputName, ranking.getLoss());
  model.output("accuracy", ranking.getAccuracy());
  model.output("margin", ranking.getMargin());
  model.output("rewards", ranking.getRewards());
}

void buildRewardModel(Family family, Config &config, ModelBuilder &model) {
  Decoder decoder = family(config, model);
  model.enter("score");
  rank(model, model.score("score", decoder.hidden, decoder.embed));
  config.editExport(fmt::format(
      R"({{"architectures": ["{}ForSequenceClassification"], "num_labels": null, )"
      R"("id2label": {{"0": "LABEL_0"}}, "label2id": {{"LABEL_0": 0}}}})",
      decoder.className.str()));
}

/// The reference goes first, so that none of it is live beside the policy.
void buildDpo(Family family, Config &config, ModelBuilder &model) {
  auto answerLosses = [&](bool isFrozen) {
    model.isFrozen = isFrozen;
    return predictTokens(family(config, model), model).getSlotLosses();
  };
  Value reference = answerLosses(true);
  rank(model, answerLosses(false), reference);
}

} // namespace

void buildTask(llvm::StringRef task, Family family, Config &config,
               ModelBuilder &model) {
  // Dropout would add noise to the very difference that a pair's loss is of.
  model.hasDropout = task == "lm";
  (task == "reward" ? buildRewardModel
   : task == "dpo"  ? buildDpo
                    : buildLanguageModel)(family, config, model);
}

} // namespace spcc::import
