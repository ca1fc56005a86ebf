#include "plan/TrainingContract.h"

#include "plan/Mesh.h"
#include "support/Error.h"
#include "support/Text.h"

#include <map>
#include <set>

namespace sprun {
namespace {

constexpr std::pair<Role, std::string_view> inputNames[] = {
    {Role::Tokens, inputs::tokens},
    {Role::Positions, inputs::positions},
    {Role::TokenTypes, inputs::tokenTypes},
    {Role::Noise, inputs::noise},
    {Role::Mask, inputs::mask},
    {Role::IsLong, inputs::isLong},
    {Role::IsToken, inputs::isToken},
    {Role::Starts, inputs::starts},
    {Role::RowWeights, inputs::rowWeights},
    {Role::TargetPositions, inputs::targetPositions},
    {Role::TargetLabels, inputs::targetLabels},
    {Role::TargetWeights, inputs::targetWeights},
    {Role::TargetSlots, inputs::targetSlots},
    {Role::Rankings, inputs::rankings},
    {Role::AnswerRanks, inputs::answerRanks},
    {Role::Field, inputs::field},
    {Role::TargetField, inputs::targetField},
    {Role::Setting, inputs::setting},
    {Role::TopK, inputs::topK},
    {Role::Optimizer, inputs::optimizer}};

const Shard &requireInput(const Plan &plan, Role role) {
  if (const Input *input = findInput(plan, role))
    return *input->shard;
  throw badInput("it has no input {}",
                 std::ranges::find(inputNames, role, [](const auto &entry) {
                   return entry.first;
                 })->second);
}

bool fitsRole(const Plan &plan, const Input &input) {
  const Shard &shard = *input.shard;
  const Shape &batch = requireInput(plan, Role::Tokens).global_shape;
  DType type = shard.view->dtype;
  auto hasPlanes = [&](int64_t planes) {
    return shard.global_shape == Shape{batch[0], planes, batch[1]} &&
           shard.axes[1].names.empty() && shard.axes[2].names.empty();
  };
  auto isListOfTargets = [&] {
    return shard.global_shape == batch &&
           shard.view->shape ==
               requireInput(plan, Role::TargetLabels).view->shape;
  };
  // The rank has up to `widest` numbers for each token of its targets' block.
  auto hasFeatures = [&](int64_t widest) {
    const Shard &list = requireInput(plan, Role::TargetLabels);
    const Shape &own = shard.view->shape;
    return own.size() == 3 && own[2] <= widest &&
           shard.global_shape == Shape{batch[0], batch[1], own[2]} &&
           Shape{own[0], own[1]} == list.view->shape;
  };
  switch (input.role) {
  case Role::Field:
    return type != DType::BF16 && hasFeatures(maxFieldWidth);
  case Role::Setting:
    return type == DType::F32 && hasFeatures(1);
  case Role::TopK:
    return type == DType::I32 && shard.view->shape == Shape{1};
  case Role::AnswerRanks:
  case Role::Tokens:
  case Role::Positions:
  case Role::TokenTypes:
  case Role::IsToken:
  case Role::Starts:
  case Role::Noise:
    return type == DType::I32 && shard.global_shape == batch;
  case Role::IsLong:
    return type == DType::I32 && shard.global_shape == batch &&
           input.window > 0 && input.window <= INT32_MAX;
  case Role::Mask:
    return type == DType::I32 && hasPlanes(maskPlanes) && input.window >= 0 &&
           input.window <= INT32_MAX;
  case Role::TargetPositions:
  case Role::TargetLabels:
  case Role::TargetSlots:
    return type == DType::I32 && isListOfTargets();
  case Role::TargetWeights:
  case Role::TargetField:
    return type == DType::F32 && isListOfTargets();
  case Role::RowWeights:
    return type == DType::F32 && shard.global_shape == Shape{batch[0], 1};
  case Role::Rankings:
    return type == DType::F32 && hasPlanes(rankingPlanes);
  case Role::Optimizer:
    return type == DType::F32 && elementCount(shard.view->shape) ==
                                     std::ssize(plan.optimizer->settings);
  case Role::Unknown:
    break;
  }
  return false;
}

void checkInputs(const Plan &plan) {
  const Shard &ids = requireInput(plan, Role::Tokens);
  if (ids.cut || ids.global_shape.size() != 2 ||
      ids.global_shape[1] > INT32_MAX ||
      elementCount(ids.view->shape) > INT32_MAX ||
      ids.global_shape[0] % ids.view->shape[0] != 0)
    throw badInput("its tokens are not rows of a possible size");
  for (Role role : {Role::TargetPositions, Role::TargetLabels,
                    Role::TargetWeights, Role::TargetSlots})
    requireInput(plan, role);

  // A micro-batch reaches the device in one copy, which must not overwrite the
  // optimizer's settings.
  int64_t settingsOffset = requireInput(plan, Role::Optimizer).view->offset;
  std::set<std::tuple<Role, int64_t, std::string_view>> variants;
  for (const Input &input : plan.inputs) {
    const Shard &shard = *input.shard;
    if (shard.view->offset > settingsOffset)
      throw badInput("its input {} is not the last in memory",
                     inputs::optimizer);
    if (input.limit < 0 || input.limit > INT32_MAX)
      throw badInput("its input {} indexes a table of no possible size",
                     printable(input.name));
    if (input.pad_token < -1 ||
        input.pad_token >= (input.limit > 0 ? input.limit : INT32_MAX) - 1)
      throw badInput("its input {} has no position past its pad token",
                     printable(input.name));
    if (!fitsRole(plan, input) || shard.cut || !shard.view->shift_axes.empty())
      throw badInput("its input {} is unknown, or of the wrong shape or type",
                     printable(input.name));
    int64_t window = input.role == Role::Mask ? input.window : 0;
    if (!variants.emplace(input.role, window, keyOf(input)).second)
      throw badInput("its input {} has the role of another",
                     printable(input.name));
  }
}

/// Declared names become keys of JSON and prefixes of tensors' names.
void checkNames(const std::vector<std::string> &names, std::string_view what) {
  constexpr size_t mostNames = 64;
  if (names.size() > mostNames)
    throw badInput("it declares too many {}", what);
  for (const std::string &name : names)
    if (name.empty() || std::ranges::count(names, name) > 1 ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") !=
            std::string::npos)
      throw badInput("its {} have the repeated or malformed name '{}'", what,
                     printable(name));
}

void checkDeclarations(const Plan &plan) {
  if (plan.metrics.empty() || plan.metrics.front().name != outputs::loss)
    throw badInput("its first metric is not {}", outputs::loss);
  std::vector<std::string> names = plan.scores;
  for (const Metric &metric : plan.metrics) {
    names.push_back(metric.name);
    if (metric.mean_over > Unit::MAX)
      throw badInput("its metric {} is a mean over an unknown unit",
                     printable(metric.name));
  }
  checkNames(names, "metrics and scores");

  if (!plan.optimizer)
    throw badInput("it declares no optimizer");
  names = plan.optimizer->states;
  names.emplace_back(states::weight);
  checkNames(names, "optimizer states");
  for (const std::string &name : plan.optimizer->settings)
    if (std::ranges::count(settings::all, name) == 0)
      throw badInput("its optimizer's setting '{}' is none of this sprun's",
                     printable(name));

  if (plan.model->head > Head::MAX || plan.model->reference > Reference::MAX)
    throw badInput("its model has an unknown head or reference");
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

void checkExpertCounts(const Plan &plan) {
  for (const Output &output :
       findNamed(plan.programs, programs::update)->outputs)
    if (const Shard &shard = *output.shard;
        output.name.starts_with(outputs::expertCounts) &&
        (shard.global_shape.size() != 3 || shard.cut || shard.view->on_host ||
         shard.view->shape != shard.global_shape ||
         shard.view->dtype != DType::F32))
      throw badInput("its output {} is of the wrong shape or type",
                     printable(output.name));
}

void checkTokenScores(const Plan &plan) {
  const Shape &batch = requireInput(plan, Role::Tokens).global_shape;
  const auto &all = findNamed(plan.programs, programs::evaluate)->outputs;
  std::map<std::string, Shape> wanted;
  if (const Output *output = findNamed(all, outputs::tokenLogProbs))
    wanted[output->name] = {batch[0], batch[1], 1};
  if (const Output *output = findNamed(all, outputs::likeliestTokens)) {
    const Shape &own = output->shard->global_shape;
    if (own.size() != 4 || own[2] > Mesh(plan).rankCount() ||
        own[3] > 2 * maxFieldWidth)
      throw badInput("its output {} is of the wrong shape", output->name);
    wanted[output->name] = {batch[0], batch[1], own[2], own[3] / 2 * 2};
  }
  checkOutputs(plan, programs::evaluate, wanted);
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

/// A checkpoint lists a parameter's pieces once, so its optimizer state must be
/// sharded in the same way.
void checkOptimizerState(const Plan &plan) {
  std::map<std::string, Shape> shapes;
  std::map<std::string, const Shard *> masters;
  for (const Parameter &parameter : plan.parameters) {
    if (parameter.is_frozen)
      continue;
    for (const std::string &kind : plan.optimizer->states) {
      std::string name = stateName(kind, parameter);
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

Role roleOfInput(std::string_view name) {
  name = name.substr(0, name.find('/'));
  for (auto [role, known] : inputNames)
    if (name == known)
      return role;
  return Role::Unknown;
}

void checkTrainingContract(const Plan &plan) {
  using namespace programs;
  for (std::string_view name :
       {loadWeights, resetOptimizer, beginStep, microBatch, update, evaluate})
    if (!findNamed(plan.programs, name))
      throw badInput("it has no program {}", name);
  checkDeclarations(plan);
  checkInputs(plan);

  std::map<std::string, Shape> wanted;
  for (const Metric &metric : plan.metrics)
    wanted[metric.name] = {};
  std::map<std::string, Shape> evaluated = wanted;
  for (const std::string &name : plan.scores)
    evaluated[name] = requireInput(plan, Role::Tokens).global_shape;
  checkOutputs(plan, evaluate, evaluated);

  wanted[std::string(outputs::gradNorm)] = {};
  for (const Parameter &parameter : plan.parameters)
    if (!parameter.is_frozen)
      wanted[stateName(states::gradient, parameter)] =
          parameter.master->global_shape;
  checkOutputs(plan, update, wanted);
  checkExpertCounts(plan);
  checkTokenScores(plan);
  checkOptimizerState(plan);
}

} // namespace sprun
