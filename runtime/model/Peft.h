// LoRA adapters, in the folder that PEFT saves and loads.

#ifndef SPRUN_MODEL_PEFT_H
#define SPRUN_MODEL_PEFT_H

#include "model/WeightSource.h"
#include "support/ModelLocation.h"

namespace sprun::peft {

constexpr std::string_view configName = adapterConfigName;
constexpr std::string_view weightsName = adapterWeightsName;
constexpr std::string_view modelConfigName = adapterModelConfigName;
/// Goes before a parameter's name in that file of weights.
constexpr std::string_view prefix = "base_model.model.";

bool hasAdapters(const Plan &plan);
/// Alpha over the rank, or under rsLoRA over its root.
double scaleOf(const Plan &plan);

/// Whether PEFT saved the tensor only as a copy: with a resized embedding, it
/// saves the module's state both before and after training.
bool isSpareCopy(const std::string &tensor);

/// What a PeftModel's named_parameters() calls a trained parameter.
std::string nameInModel(const Parameter &parameter);

/// The names under which an adapter's file has a trained parameter, without
/// `prefix`. A tied tensor is there for each module that uses it.
std::vector<std::string> listSavedNames(const Parameter &parameter);

/// The contents of the config, for adapters trained on `base`.
std::string describe(const Plan &plan, const WeightSource &base);

/// Refuses an adapter that the plan would compute wrongly, and returns the
/// model that it is for.
std::string readBase(const Plan &plan, const Path &folder);

/// Whether PEFT trains the adapter's tied modules as one.
bool keepsTies(const Path &folder);

/// A line for each setting in the adapter's config that training will not
/// follow.
std::vector<std::string> listDroppedSettings(const Plan &plan,
                                             const Path &folder);

} // namespace sprun::peft

#endif // SPRUN_MODEL_PEFT_H
