// What a plan must have for the runtime to train and evaluate with it.

#ifndef SPRUN_PLAN_TRAININGCONTRACT_H
#define SPRUN_PLAN_TRAININGCONTRACT_H

#include "plan/Plan.h"
#include "schema/Contract.h"

namespace sprun {

using schema::Head;
using schema::Reference;
using schema::Role;
using schema::Unit;
using Metric = schema::MetricT;

/// The role of the input that Contract.h gives this name, or Role::Unknown.
Role roleOfInput(std::string_view name);

/// The first input with the role, or null. Only masks, fields and settings can
/// be several.
inline const Input *findInput(const Plan &plan, Role role) {
  auto found = std::ranges::find(plan.inputs, role, &Input::role);
  return found == plan.inputs.end() ? nullptr : &*found;
}

/// The key of a field or of a setting. Other inputs have none.
inline std::string_view keyOf(const Input &input) {
  if (input.role != Role::Field && input.role != Role::TargetField &&
      input.role != Role::Setting)
    return {};
  return std::string_view(input.name).substr(input.name.find('/') + 1);
}

/// A parameter's name, made unique among the parts of its tensor.
inline std::string keyOf(const Parameter &parameter) {
  int64_t start = parameter.checkpoint_start;
  return parameter.name + (start ? ":" + std::to_string(start) : "");
}

/// What outputs and checkpoints call one of a parameter's `states`.
inline std::string stateName(std::string_view kind,
                             const Parameter &parameter) {
  return std::string(kind) + "/" + keyOf(parameter);
}

/// Throws unless the plan has the programs, inputs and outputs that training
/// and evaluation need, and all that it declares.
void checkTrainingContract(const Plan &plan);

} // namespace sprun

#endif // SPRUN_PLAN_TRAININGCONTRACT_H
