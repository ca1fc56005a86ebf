// The head and the loss of each task, on any family.

#include "Families.h"
#include "Readers.h"
#include "TokenLosses.h"
#include "spcc/Import/Import.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

using mlir::Value;
using sprun::choice::Task;

namespace spcc::import {
namespace {

OutputLayer buildOutputLayer(const Decoder &decoder, ModelBuilder &model) {
  Value weight = decoder.tiedTable
                     ? decoder.tiedTable
                     : model.matrix("lm_head", decoder.vocab, decoder.embed);
  // Scaling the hidden state scales the logits, and it is far smaller.
  return {model.scale(decoder.hidden, decoder.logitScale), weight,
          decoder.logitCap};
}

graph::LinearCrossEntropyOp predictTokens(const Decoder &decoder,
                                          ModelBuilder &model) {
  OutputLayer layer = buildOutputLayer(decoder, model);
  return model.crossEntropy(layer.hidden, layer.weight, /*bias=*/{},
                            layer.softCap);
}

void outputLosses(ModelBuilder &model, graph::LinearCrossEntropyOp losses,
                  llvm::StringRef accuracy = sprun::outputs::tokenAccuracy) {
  model.output(graph::lossOutputName, losses.getLoss());
  model.output("slot_losses", losses.getSlotLosses());
  model.output(accuracy, losses.getAccuracy());
}

void rank(ModelBuilder &model, Value scores, Value reference = {}) {
  model.enter("ranking");
  auto ranking = model.rankingLoss(scores, reference);
  model.output(graph::lossOutputName, ranking.getLoss());
  model.output("accuracy", ranking.getAccuracy());
  model.output("margin", ranking.getMargin());
  model.output("rewards", ranking.getRewards());
  model.output("chosen_reward", ranking.getPairRewards()[0]);
  model.output("rejected_reward", ranking.getPairRewards()[1]);
}

void buildLanguageModel(const Family &family, Config &config,
                        ModelBuilder &model) {
  outputLosses(model, predictTokens(family.decoder(config, model), model));
}

void buildPolicy(const Family &family, Config &config, ModelBuilder &model) {
  addPolicyLoss(model, buildOutputLayer(family.decoder(config, model), model));
}

void buildStudent(const Family &family, Config &config, ModelBuilder &model) {
  addDistillationLoss(model,
                      buildOutputLayer(family.decoder(config, model), model),
                      readMaxTopK(config.options));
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

/// The reference model runs first, so that its activations are freed before the
/// policy's are computed.
void buildDpo(const Family &family, Config &config, ModelBuilder &model) {
  auto answerLosses = [&](bool isFrozen) {
    model.isFrozen = isFrozen;
    return predictTokens(family.decoder(config, model), model).getSlotLosses();
  };
  Value reference = answerLosses(true);
  rank(model, answerLosses(false), reference);
}

void buildMaskedModel(const Family &family, Config &config,
                      ModelBuilder &model) {
  outputLosses(model, family.maskedModel(config, model));
}

void buildClassifier(const Family &family, Config &config,
                     ModelBuilder &model) {
  outputLosses(model, family.classifier(config, model),
               sprun::outputs::accuracy);
}

/// All that the compiler knows about a task.
struct TaskTraits {
  void (*build)(const Family &, Config &, ModelBuilder &);
  /// How the name of transformers' class ends. If empty, the class is the
  /// family's language model.
  llvm::StringRef classSuffix;
  bool needsEncoder = false;
  bool hasNewHead = false;
  /// Whether --num-labels applies.
  bool hasClasses = false;
  /// A preference loss compares two answers, and a policy's loss two models.
  /// Dropout would add noise to their difference.
  bool hasDropout = true;

  bool suits(const Family &family) const {
    return needsEncoder == !family.decoder &&
           (!hasNewHead || family.hasScoringClass);
  }
};

TaskTraits getTraits(Task task) {
  switch (task) {
  case Task::Lm:
    return {.build = buildLanguageModel};
  case Task::Reward:
    return {.build = buildRewardModel,
            .classSuffix = "ForSequenceClassification",
            .hasNewHead = true,
            .hasDropout = false};
  case Task::Dpo:
    return {.build = buildDpo, .hasDropout = false};
  case Task::Mlm:
    return {.build = buildMaskedModel,
            .classSuffix = "ForMaskedLM",
            .needsEncoder = true};
  case Task::Classify:
    return {.build = buildClassifier,
            .classSuffix = "ForSequenceClassification",
            .needsEncoder = true,
            .hasNewHead = true,
            .hasClasses = true};
  case Task::Rl:
    return {.build = buildPolicy, .hasDropout = false};
  case Task::Distill:
    return {.build = buildStudent};
  }
  llvm_unreachable("the switch covers every task");
}

/// "lm, reward or dpo".
std::string listTasks(const Family &family, const sprun::OptionSpec &option) {
  std::vector<std::string_view> names;
  for (auto [index, name] :
       llvm::enumerate(sprun::split(option.placeholder, '|')))
    if (getTraits(static_cast<Task>(index)).suits(family))
      names.push_back(name);
  return fmt::format("{} or {}",
                     fmt::join(names.begin(), names.end() - 1, ", "),
                     names.back());
}

} // namespace

graph::LinearCrossEntropyOp predictClass(Config &config, ModelBuilder &model,
                                         llvm::StringRef name, Value x) {
  Dim classes = readClasses(config);
  Dim embed{"embed", graph::tensorType(x).getShape().back()};
  Value weight = model.matrix(name, classes, embed);
  return model.crossEntropy(x, weight, model.bias(name, classes));
}

void buildTask(const Family &family, Config &config, ModelBuilder &model) {
  const sprun::ImportOptions &options = config.options;
  TaskTraits task = getTraits(*options.task);
  if (!task.suits(family))
    throw sprun::badInput(
        "{}: model_type is {}: that has no task {}. Give --task {}.",
        config.path.string(), config.whole()["model_type"].dump(),
        options.task.text(), listTasks(family, options.task.spec()));
  model.hasDropout = task.hasDropout;
  model.nesting = family.nesting;
  task.build(family, config, model);
  if (double factor = options.routerLoss.valueOr(0);
      factor > 0 && !model.outputRouterLoss(factor))
    throw sprun::badInput("{}: {} has no router with a load-balancing loss",
                          options.routerLoss.origin(), family.className.str());

  std::string suffix = task.classSuffix.empty()
                           ? family.languageModelSuffix.str()
                           : (family.scoringInfix + task.classSuffix).str();
  config.editExport("architectures",
                    sprun::Json::array({(family.className + suffix).str()}));
  if (options.numLabels && !task.hasClasses)
    throw sprun::badInput("{} is for --task classify",
                          options.numLabels.origin());
}

} // namespace spcc::import

bool spcc::isBidirectional(Task task) {
  return import::getTraits(task).needsEncoder;
}

bool spcc::hasDropout(Task task) { return import::getTraits(task).hasDropout; }

bool spcc::hasNewHead(Task task) { return import::getTraits(task).hasNewHead; }

int64_t spcc::readMaxTopK(const sprun::ImportOptions &options) {
  if (*options.maxTopK > sprun::maxFieldWidth)
    throw sprun::badInput("{} must be at most {}", options.maxTopK.origin(),
                          sprun::maxFieldWidth);
  return *options.maxTopK;
}
