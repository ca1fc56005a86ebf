#include "data/BatchShape.h"

#include "plan/TrainingContract.h"
#include "support/Error.h"
#include "support/Text.h"

namespace sprun {

static const TrainingTask &taskOf(const Plan &plan) {
  const schema::OptionT *name = findNamed(plan.options, "task");
  const TrainingTask *task = name ? findTask(name->value) : &defaultTask();
  if (!task)
    throw badInput("its task '{}' is none of this sprun's",
                   printable(name->value));
  if (task->traits.ranksAnswers != !!findInput(plan, Role::Rankings))
    throw badInput("its inputs are not those of its task. A graph has rankings "
                   "just if --task is reward or dpo.");
  return *task;
}

BatchShape::BatchShape(const Plan &plan)
    : task(taskOf(plan)), fields(listFieldSpecs(plan)) {
  for (const Input &input : plan.inputs)
    if (input.role == Role::Setting)
      settings.emplace(keyOf(input), input.fallback);
  if (const Program *program = findNamed(plan.programs, programs::evaluate);
      program && task.traits.storeKind == "lm") {
    canScoreTokens = findNamed(program->outputs, outputs::tokenLogProbs);
    if (const auto *top = findNamed(program->outputs, outputs::likeliestTokens))
      maxTopK = top->shard->global_shape.back() / 2;
  }

  const Shard &tokens = *findInput(plan, Role::Tokens)->shard;
  rows = tokens.global_shape[0];
  rowsPerRank = tokens.view->shape[0];
  rowLength = tokens.global_shape[1];
  auto limitOf = [&](Role role) -> int64_t {
    const Input *input = findInput(plan, role);
    return input && input->limit > 0 ? input->limit : INT32_MAX;
  };
  classes = limitOf(Role::TargetLabels);
  vocabulary = limitOf(Role::Tokens);
  if (task.traits.labelsAreTokens)
    vocabulary = classes = std::min(vocabulary, classes);
  if (const Input *input = findInput(plan, Role::Positions))
    padToken = input->pad_token;
  positions = limitOf(Role::Positions) - (padToken + 1);
  tokenTypes = limitOf(Role::TokenTypes);
  for (const Input &input : plan.inputs)
    if (input.role == Role::Mask && input.window > 0)
      attentionWindows.push_back(input.window);
  if (!attentionWindows.empty())
    attentionWindow = std::ranges::min(attentionWindows);
  hasDropout = findInput(plan, Role::Noise) != nullptr;
  hasRouterLoss = findInput(plan, Role::RowWeights) != nullptr;
  sumsTargets = !findNamed(plan.options, "graph-hash");
  if (const Input *input = findInput(plan, Role::IsLong))
    shortLength = input->window;
  isRecurrent = findInput(plan, Role::Starts) != nullptr;
}

std::optional<std::string> BatchShape::findSharingObstacle() const {
  if (task.traits.ranksAnswers || !task.traits.isCausal)
    return fmt::format("the plan's task is {}", task.traits.name);
  if (isRecurrent)
    return "the state of a recurrent layer cannot be shared";
  if (hasDropout)
    return "each record has its own dropout mask";
  if (hasRouterLoss)
    return "--router-loss counts each record's tokens";
  return std::nullopt;
}

} // namespace sprun
