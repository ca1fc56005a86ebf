#include "plan/TrainingContract.h"

#include "support/Error.h"
#include "support/Text.h"

#include <map>

namespace sprun {
namespace {

const Shard &requireInput(const Plan &plan, std::string_view name) {
  const Input *input = findNamed(plan.inputs, name);
  if (!input)
    throw badInput("it has no input {}", name);
  return *input->shard;
}

void checkInputs(const Plan &plan) {
  using namespace inputs;
  const Shard &ids = requireInput(plan, tokens);
  if (ids.cut || ids.global_shape.size() != 2 ||
      ids.global_shape[1] > INT32_MAX ||
      elementCount(ids.view->shape) > INT32_MAX ||
      ids.global_shape[0] % ids.view->shape[0] != 0)
    throw badInput("its tokens are not rows of a possible size");
  for (std::string_view name :
       {targetPositions, targetLabels, targetWeights, targetSlots, optimizer})
    requireInput(plan, name);
  if (ranksAnswers(objectiveOf(plan)) != !!findNamed(plan.inputs, rankings))
    throw badInput("its inputs are not those of its task. A graph has rankings "
                   "just if --task is reward or dpo.");

  const Shard &targets = requireInput(plan, targetLabels);
  // A batch is one copy, which must leave the update's settings alone.
  int64_t settingsOffset = requireInput(plan, optimizer).view->offset;
  Shape maskShape = {ids.global_shape[0], maskPlanes, ids.global_shape[1]};
  for (const Input &input : plan.inputs) {
    const Shard &shard = *input.shard;
    const std::string &name = input.name;
    bool isReal =
        name == targetWeights || name == rankings || name == optimizer;
    bool fits = false;
    if (name == tokens || name == positions || name == tokenTypes ||
        name == noise)
      fits = shard.global_shape == ids.global_shape;
    else if (name.starts_with(mask))
      fits = shard.global_shape == maskShape && shard.axes[1].names.empty() &&
             shard.axes[2].names.empty() && input.window >= 0 &&
             input.window <= INT32_MAX;
    else if (name == rankings)
      fits = shard.global_shape ==
                 Shape{maskShape[0], rankingPlanes, maskShape[2]} &&
             shard.axes[1].names.empty() && shard.axes[2].names.empty();
    else if (name == optimizer)
      fits = byteCount(*shard.view) == sizeof(OptimizerSettings);
    else if (name == targetPositions || name == targetLabels ||
             name == targetWeights || name == targetSlots)
      fits = shard.global_shape == ids.global_shape &&
             shard.view->shape == targets.view->shape;
    if (shard.view->offset > settingsOffset)
      throw badInput("its input {} is not the last in memory", optimizer);
    if (input.limit < 0 || input.limit > INT32_MAX)
      throw badInput("its input {} indexes a table of no possible size",
                     printable(name));
    if (!fits || shard.cut || !shard.view->shift_axes.empty() ||
        shard.view->dtype != (isReal ? DType::F32 : DType::I32))
      throw badInput("its input {} is unknown, or of the wrong shape or type",
                     printable(name));
  }
}

void checkOutputs(const Plan &plan, std::string_view program,
                  std::map<std::string, Shape> missing) {
  for (const Output &output : findNamed(plan.programs, program)->outputs)
    if (auto wanted = missing.find(output.name);
        wanted != missing.end() &&
        wanted->second == output.shard->global_shape &&
        (!output.shard->cut || !wanted->second.empty()) &&
        output.shard->view->dtype == DType::F32)
      missing.erase(wanted);
  if (!missing.empty())
    throw badInput("its program {} has no output {} of the right shape",
                   program, printable(missing.begin()->first));
}

bool haveOneLayout(const Shard &one, const Shard &other) {
  auto describe = [](const schema::CutT &cut) {
    return std::tie(cut.axes, cut.shape, cut.start);
  };
  return one.view->shape == other.view->shape &&
         std::ranges::equal(one.axes, other.axes, {}, &schema::AxesT::names,
                            &schema::AxesT::names) &&
         (one.cut && other.cut ? describe(*one.cut) == describe(*other.cut)
                               : !one.cut && !other.cut);
}

/// A checkpoint describes a parameter's pieces once, for its moments too.
void checkMoments(const Plan &plan) {
  std::map<std::string, Shape> shapes;
  std::map<std::string, const Shard *> masters;
  for (const Parameter &parameter : plan.parameters) {
    if (parameter.is_frozen)
      continue;
    for (const char *moment : {"first_moment/", "second_moment/"}) {
      std::string name = moment + keyOf(parameter);
      shapes[name] = parameter.master->global_shape;
      if (!masters.emplace(name, parameter.master.get()).second)
        throw badInput("it has two parameters with the key {}",
                       printable(keyOf(parameter)));
    }
  }
  checkOutputs(plan, programs::resetOptimizer, shapes);
  for (const Output &output :
       findNamed(plan.programs, programs::resetOptimizer)->outputs)
    if (auto master = masters.find(output.name);
        master != masters.end() &&
        !haveOneLayout(*output.shard, *master->second))
      throw badInput("its {} is not sharded as its parameter is",
                     printable(output.name));
}

} // namespace

Objective objectiveOf(const Plan &plan) {
  const schema::OptionT *task = findNamed(plan.options, "task");
  if (!task)
    return Objective::NextToken;
  const auto *found = std::ranges::find(taskNames, task->value);
  if (found == std::end(taskNames))
    throw badInput("its task '{}' is none of this sprun's",
                   printable(task->value));
  return static_cast<Objective>(found - taskNames);
}

void checkTrainingContract(const Plan &plan) {
  using namespace programs;
  for (std::string_view name :
       {loadWeights, resetOptimizer, beginStep, microBatch, update, evaluate})
    if (!findNamed(plan.programs, name))
      throw badInput("it has no program {}", name);
  checkInputs(plan);

  std::map<std::string, Shape> wanted = {{std::string(outputs::loss), {}}};
  bool ranks = ranksAnswers(objectiveOf(plan));
  if (ranks)
    for (std::string_view name : {outputs::accuracy, outputs::margin})
      wanted[std::string(name)] = {};
  std::map<std::string, Shape> evaluated = wanted;
  for (std::string_view name : {outputs::slotLosses, outputs::rewards})
    if (findNamed(findNamed(plan.programs, evaluate)->outputs, name))
      evaluated[std::string(name)] =
          requireInput(plan, inputs::tokens).global_shape;
  checkOutputs(plan, evaluate, evaluated);

  wanted[std::string(outputs::gradNorm)] = {};
  for (const Parameter &parameter : plan.parameters)
    if (!parameter.is_frozen)
      wanted[outputs::gradient(parameter)] = parameter.master->global_shape;
  checkOutputs(plan, update, wanted);
  checkMoments(plan);
}

} // namespace sprun
