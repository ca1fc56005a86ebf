// The head and the loss of each task, on any family.

#include "Families.h"
#include "Readers.h"
#include "support/Json.h"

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

void outputLosses(ModelBuilder &model, graph::LinearCrossEntropyOp losses) {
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

void buildRewardModel(const Family &family, Config &config,
                      ModelBuilder &model) {
  Decoder decoder = family.decoder(config, model);
  model.enter("score");
  model.isHead = true;
  rank(model,
       model.score(decoder.hidden,
                   model.matrix("score", Dim{"scores", 1}, decoder.embed)));
  exportClasses(config, {"LABEL_0"});
}

/// The reference goes first, so that none of it is live beside the policy.
void buildDpo(const Family &family, Config &config, ModelBuilder &model) {
  auto answerLosses = [&](bool isFrozen) {
    model.isFrozen = isFrozen;
    return predictTokens(family.decoder(config, model), model).getSlotLosses();
  };
  Value reference = answerLosses(true);
  rank(model, answerLosses(false), reference);
}

} // namespace

void buildTask(const Family &family, Config &config, ModelBuilder &model) {
  std::string task = config.options.text("task");
  bool needsEncoder = task == "mlm" || task == "classify";
  if (needsEncoder != !family.decoder)
    throw config.refuse(
        "model_type",
        fmt::format("that has no task {}. Give --task {}.", task,
                    family.decoder ? "lm, reward or dpo" : "mlm or classify"));
  // Dropout would add noise to the very difference that a pair's loss is of.
  model.hasDropout = task != "reward" && task != "dpo";
  if (task == "lm")
    outputLosses(model, predictTokens(family.decoder(config, model), model));
  else if (needsEncoder)
    outputLosses(model, (task == "mlm" ? family.maskedModel
                                       : family.classifier)(config, model));
  else
    (task == "dpo" ? buildDpo : buildRewardModel)(family, config, model);

  llvm::StringRef head = task == "mlm" ? "ForMaskedLM"
                         : task == "reward" || task == "classify"
                             ? "ForSequenceClassification"
                             : family.languageModelSuffix;
  config.editExport("architectures",
                    sprun::Json::array({(family.className + head).str()}));
  if (task != "classify" && config.options.given("num-labels"))
    throw sprun::badInput("{} is for --task classify",
                          config.options.find("num-labels")->origin);
}

} // namespace spcc::import
