#include "TokenLosses.h"

#include "options/OptionTable.h"
#include "support/Text.h"

using mlir::Value;
using spcc::graph::Scalar;
namespace keys = sprun::keys;

namespace spcc::import {
namespace {

/// The setting that one of sprun's options gives, with that option's default.
Value optionSetting(ModelBuilder &model, std::string name) {
  double fallback = *sprun::parseReal(sprun::findOption(name)->fallback);
  std::ranges::replace(name, '-', '_');
  return model.setting(name, fallback);
}

/// The records' log-probabilities, or `own` where a record has none.
Value fieldOr(ModelBuilder &model, graph::FieldOp field, Value own) {
  field.setOptional(true);
  return model.map(
      [](Scalar given, Scalar other) {
        return select(isEqual(given, given), given, other);
      },
      field, own);
}

void outputTokenLosses(ModelBuilder &model, graph::LinearLogProbsOp layer,
                       Value losses) {
  model.output(graph::lossOutputName, model.targetMean(losses));
  model.output(sprun::outputs::slotLosses, model.slotSum(losses));
  model.output(sprun::outputs::tokenAccuracy, layer.getAccuracy());
}

} // namespace

void addPolicyLoss(ModelBuilder &model, const OutputLayer &layer) {
  auto policy = model.logProbs(layer.hidden, layer.weight, layer.softCap,
                               optionSetting(model, "temperature"), /*ids=*/{});
  model.enter("policy_loss");
  Value advantage = model.field(keys::advantages);
  Value low = optionSetting(model, "clip-low");
  Value high = optionSetting(model, "clip-high");
  Value klWeight = optionSetting(model, "kl");
  graph::FieldOp referenceField = model.field(keys::referenceLogProbs);
  referenceField.setNeededBy("kl");

  Value logProb = policy.getLogProbs(), constant = model.stopGradient(logProb);
  Value sampled = fieldOr(model, model.field(keys::logProbs), constant);
  Value reference = fieldOr(model, referenceField, constant);
  Value logRatio = model.map(std::minus(), logProb, sampled);
  // Only the bound on the side that the advantage pushes towards can bind.
  Value bound =
      model.map([](Scalar a, Scalar low,
                   Scalar high) { return select(a > 0, 1 + high, 1 - low); },
                advantage, low, high);
  Value isClipped = model.map(
      [](Scalar logRatio, Scalar bound, Scalar a) {
        return select((exp(logRatio) - bound) * a > 0, 1, 0);
      },
      logRatio, bound, advantage);
  Value kl = model.map(
      [](Scalar reference, Scalar logProb) {
        Scalar gap = reference - logProb;
        return expm1(gap) - gap;
      },
      reference, logProb);
  Value losses = model.map(
      [](Scalar logRatio, Scalar isClipped, Scalar bound, Scalar a, Scalar kl,
         Scalar klWeight) {
        // A ratio that overflows must not reach the gradient as 0 × infinity.
        Scalar isIdle = select(isEqual(a, 0), 1, isClipped) > 0;
        Scalar ratio = select(isIdle, bound, exp(select(isIdle, 0, logRatio)));
        return klWeight * kl - ratio * a;
      },
      logRatio, isClipped, bound, advantage, kl, klWeight);

  outputTokenLosses(model, policy, losses);
  model.output("clip_fraction", model.targetMean(isClipped));
  model.output("kl", model.targetMean(kl));
  model.output("entropy", model.targetMean(policy.getEntropy()));
}

void addDistillationLoss(ModelBuilder &model, const OutputLayer &layer,
                         int64_t topK) {
  auto student = model.logProbs(layer.hidden, layer.weight, layer.softCap,
                                /*temperatures=*/{},
                                model.idField(keys::teacherIds, topK));
  model.enter("distillation_loss");
  graph::FieldOp teacher = model.field(keys::teacherLogProbs, topK);
  // Its probability is 0, and unlike -infinity it gives 0 when multiplied by 0.
  teacher.setPadding(llvm::APFloat(-1e30));

  Value shifted = model.map(std::minus(), teacher, model.max(teacher));
  Value total = model.sum(model.map([](Scalar x) { return exp(x); }, shifted));
  Value terms = model.map(
      [](Scalar shifted, Scalar total, Scalar logProb) {
        return exp(shifted) / total * (shifted - log(total) - logProb);
      },
      shifted, total, student.getIdLogProbs());
  outputTokenLosses(model, student, model.sum(terms));
}

} // namespace spcc::import
