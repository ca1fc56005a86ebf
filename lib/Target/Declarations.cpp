#include "spcc/Target/Declarations.h"

#include "plan/LaunchArguments.h"
#include "plan/StoredTensors.h"
#include "plan/TrainingContract.h"
#include "schema/kernels/Ranking.h"

namespace spcc {
namespace {

using sprun::findNamed;
using sprun::Head;
using sprun::Plan;
using sprun::Reference;
using sprun::Role;
using sprun::Unit;

bool hasTask(const Plan &plan, std::string_view name) {
  const auto *task = findNamed(plan.options, "task");
  return task && task->value == name;
}

/// Of what an evaluation outputs, a scalar is a metric, and a value for each
/// slot is a score.
void declareOutputs(Plan &plan) {
  Unit unit =
      sprun::findInput(plan, Role::Rankings) ? Unit::Pairs : Unit::Labels;
  for (const sprun::Output &output :
       findNamed(plan.programs, sprun::programs::evaluate)->outputs)
    if (output.shard->global_shape.empty())
      plan.metrics.push_back(
          {{},
           output.name,
           unit,
           output.name == sprun::outputs::accuracy ||
               output.name == sprun::outputs::tokenAccuracy});
    else if (output.shard->global_shape.size() == 2)
      plan.scores.push_back(output.name);
  std::ranges::sort(plan.metrics, {}, [](const sprun::Metric &metric) {
    return std::pair(metric.name != sprun::outputs::loss, metric.name);
  });
}

/// Its states are the prefixes of the outputs that show where they are.
void declareOptimizer(Plan &plan) {
  plan.optimizer = std::make_unique<sprun::schema::OptimizerT>();
  plan.optimizer->name = sprun::adamw::name;
  std::vector<std::string> &states = plan.optimizer->states;
  plan.optimizer->settings.assign(sprun::adamw::settingNames.begin(),
                                  sprun::adamw::settingNames.end());
  for (const sprun::Output &output :
       findNamed(plan.programs, sprun::programs::resetOptimizer)->outputs)
    if (std::string state = output.name.substr(0, output.name.find('/'));
        std::ranges::count(states, state) == 0)
      states.push_back(state);
}

Reference findReference(const Plan &plan) {
  auto readsReference = [](const sprun::Instruction &instruction) {
    const sprun::Launch *launch = instruction.action.AsLaunch();
    auto ranking =
        launch ? sprun::matchLaunch<sprun::kernels::RankingLoss>(*launch)
               : std::nullopt;
    return ranking && ranking->reference;
  };
  if (std::ranges::none_of(
          findNamed(plan.programs, sprun::programs::evaluate)->instructions,
          readsReference))
    return Reference::None;
  bool hasCopy =
      findNamed(plan.programs, sprun::programs::freezeWeights) != nullptr;
  return hasCopy || sprun::findAdapters(plan).empty()
             ? Reference::FrozenCopy
             : Reference::WithoutAdapters;
}

Head findHead(const Plan &plan) {
  if (sprun::findInput(plan, Role::Rankings) &&
      plan.model->reference == Reference::None && !hasTask(plan, "dpo"))
    return Head::LastToken;
  // These two graphs have the same ops, and differ only in their labels.
  if (hasTask(plan, "classify"))
    return Head::Sequence;
  return hasTask(plan, "mlm") ? Head::MaskedToken : Head::NextToken;
}

} // namespace

void addDeclarations(Plan &plan) {
  declareOutputs(plan);
  declareOptimizer(plan);
  plan.model->reference = findReference(plan);
  plan.model->head = findHead(plan);
}

} // namespace spcc
