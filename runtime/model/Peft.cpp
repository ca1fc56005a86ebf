#include "model/Peft.h"

#include "model/ModelFolder.h"
#include "plan/StoredTensors.h"
#include "plan/TrainingContract.h"
#include "support/Json.h"
#include "support/Text.h"

#include <cmath>
#include <set>

namespace sprun::peft {
namespace {

double readOption(const Plan &plan, std::string_view name, double absent = 1) {
  const schema::OptionT *option = findNamed(plan.options, name);
  return option ? parseReal(option->value).value_or(absent) : absent;
}

bool isRankStabilised(const Plan &plan) {
  const schema::OptionT *option = findNamed(plan.options, "use-rslora");
  return option && option->value == "true";
}

std::string moduleOf(const std::string &tensor) {
  return tensor.substr(0, tensor.rfind('.'));
}

std::string lastName(const std::string &module) {
  return module.substr(module.rfind('.') + 1);
}

/// The module that PEFT keeps a trained copy of. It always takes a classifier
/// whole, whatever layers that has.
std::string findSavedModule(const std::string &tensor) {
  return tensor.starts_with("classifier.") ? "classifier" : moduleOf(tensor);
}

std::set<std::string> listAdaptedExperts(const Plan &plan) {
  std::map<std::string, Adapter> adapters = findAdapters(plan);
  std::set<std::string> tensors;
  for (const Parameter &parameter : plan.parameters)
    if (parameter.experts && adapters.contains(parameter.name))
      tensors.insert(parameter.name);
  return tensors;
}

/// PEFT matches the ends of names, so "q_proj" serves unless it would also
/// match a layer that has no adapter.
std::set<std::string> listTargets(const Plan &plan, const WeightSource &base) {
  std::map<std::string, Adapter> adapters = findAdapters(plan);
  std::set<std::string> others, targets;
  for (const Parameter &parameter : plan.parameters)
    if (parameter.checkpoint_shape.size() > 1 &&
        !adapters.contains(parameter.name))
      others.insert(lastName(moduleOf(parameter.name)));
  // The match may be any module around a tensor, as in q_proj.linear.weight.
  for (const auto &[name, tensor] : base.carried)
    for (std::string_view module : split(name, '.'))
      others.emplace(module);
  std::set<std::string> experts = listAdaptedExperts(plan);
  for (const auto &[tensor, adapter] : adapters)
    if (std::string module = moduleOf(tensor); !experts.contains(tensor))
      targets.insert(others.contains(lastName(module)) ? module
                                                       : lastName(module));
  return targets;
}

/// The same for the experts' matrices, with "experts.down_proj" as a short
/// name.
std::set<std::string> listTargetParameters(const Plan &plan) {
  auto shorten = [](const std::string &tensor) {
    return tensor.substr(moduleOf(tensor).rfind('.') + 1);
  };
  std::set<std::string> adapted = listAdaptedExperts(plan), others, targets;
  for (const Parameter &parameter : plan.parameters)
    if (!adapted.contains(parameter.name))
      others.insert(shorten(parameter.name));
  for (const std::string &tensor : adapted)
    targets.insert(others.contains(shorten(tensor)) ? tensor : shorten(tensor));
  return targets;
}

/// Before 0.19, PEFT took each expert's matrix to be stored as [in, out].
void checkExpertLayout(const Plan &plan, const Json &config, const Path &path) {
  std::string version = config.value("peft_version", Json()).dump();
  if (!version.starts_with("\"0.17.") && !version.starts_with("\"0.18."))
    return;
  std::set<std::string> adapted = listAdaptedExperts(plan);
  for (const Parameter &parameter : plan.parameters)
    if (adapted.contains(parameter.name) && !parameter.experts->is_transposed)
      throw badInput("{}: PEFT {} swapped the inputs and the outputs of these "
                     "experts' adapters. Merge the adapter with that version, "
                     "and train the result.",
                     path.string(), version);
}

/// PEFT knows an embedding, and so keeps its ties, only by its short name.
std::set<std::string> listSavedModules(const Plan &plan) {
  std::set<std::string> modules;
  for (const Parameter &parameter : plan.parameters)
    if (!parameter.is_frozen && parameter.adapts.empty())
      for (const std::string &name : listSavedNames(parameter))
        modules.insert(name.ends_with(".embed_tokens.weight")
                           ? "embed_tokens"
                           : findSavedModule(name));
  return modules;
}

Json taskTypeOf(Head head) {
  switch (head) {
  case Head::NextToken:
    return "CAUSAL_LM";
  case Head::Sequence:
  case Head::LastToken:
    return "SEQ_CLS";
  case Head::MaskedToken:
    break;
  }
  return nullptr;
}

/// The plan's facts leave out RoPE settings that an option replaced, so those
/// are compared here.
void checkAgreement(const Plan &plan, const Path &path) {
  if (plan.model->config.empty())
    return;
  checkConfig(plan, path, /*needsGradients=*/false);
  Json own = parseJsonObject(plan.model->config, "the plan's config"),
       theirs = readJsonObject(path);
  if (!findNamed(plan.options, "rope-scaling") &&
      !findNamed(plan.options, "rope-theta"))
    return;
  if (own["text_config"].is_object() && theirs["text_config"].is_object()) {
    own = Json(own["text_config"]);
    theirs = Json(theirs["text_config"]);
  }
  for (const char *key : {"rope_scaling", "rope_theta"})
    if (own[key] != theirs[key])
      throw badInput("{}: {} is {}, but the plan was compiled with {}",
                     path.string(), key, excerpt(theirs[key]),
                     excerpt(own[key]));
}

} // namespace

bool hasAdapters(const Plan &plan) {
  return std::ranges::any_of(plan.parameters, [](const Parameter &parameter) {
    return !parameter.adapts.empty();
  });
}

double scaleOf(const Plan &plan) {
  double rank = readOption(plan, "lora-rank");
  return readOption(plan, "lora-alpha") /
         (isRankStabilised(plan) ? std::sqrt(rank) : rank);
}

std::vector<std::string> listSavedNames(const Parameter &parameter) {
  std::string module = moduleOf(parameter.name);
  // The other aliases are older spellings.
  for (const std::string &alias : parameter.aliases) {
    if (lastName(moduleOf(alias)) == lastName(module))
      continue;
    // BERT's head holds its bias only for the layer inside it.
    if (alias.starts_with(module + "."))
      return {alias};
    return {parameter.name, alias};
  }
  return {parameter.name};
}

bool isSpareCopy(const std::string &tensor) {
  std::string holder = lastName(moduleOf(tensor));
  return holder == "original_module" || holder == "modules_to_save";
}

std::string nameInModel(const Parameter &parameter) {
  std::string module = parameter.adapts.empty()
                           ? findSavedModule(parameter.name)
                           : moduleOf(parameter.name);
  return fmt::format("{}{}.{}default{}", prefix, module,
                     parameter.adapts.empty() ? "modules_to_save." : "",
                     parameter.name.substr(module.size()));
}

std::string describe(const Plan &plan, const WeightSource &base) {
  std::set<std::string> saved = listSavedModules(plan);
  bool isTransposed = false, savesTied = false;
  for (const Parameter &parameter : plan.parameters) {
    isTransposed |= parameter.is_transposed;
    savesTied |= !parameter.is_frozen && listSavedNames(parameter).size() > 1;
  }
  double alpha = readOption(plan, "lora-alpha");
  Json config = {
      {"peft_type", "LORA"},
      {"task_type", taskTypeOf(plan.model->head)},
      {"base_model_name_or_path", base.seed ? Json() : Json(base.model)},
      {"r", std::llround(readOption(plan, "lora-rank"))},
      {"lora_alpha",
       alpha == std::round(alpha) ? Json(std::llround(alpha)) : Json(alpha)},
      {"lora_dropout", readOption(plan, "lora-dropout", 0)},
      {"bias", "none"},
      {"fan_in_fan_out", isTransposed},
      {"inference_mode", true},
      {"target_modules", listTargets(plan, base)},
      {"modules_to_save", saved.empty() ? Json() : Json(saved)}};
  // Older versions of PEFT do not know these keys.
  if (isRankStabilised(plan))
    config["use_rslora"] = true;
  if (std::set<std::string> experts = listTargetParameters(plan);
      !experts.empty())
    config["target_parameters"] = experts;
  if (savesTied)
    config["ensure_weight_tying"] = true;
  // PEFT has no task type for a masked model, and so is told its class.
  if (plan.model->head == Head::MaskedToken &&
      !plan.model->export_edits.empty())
    for (const Json &name :
         parseJsonObject(plan.model->export_edits, "the plan")
             .value("architectures", Json()))
      config["auto_mapping"] = {{"base_model_class", name},
                                {"parent_library", "transformers"}};
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string readBase(const Plan &plan, const Path &folder) {
  Path path = folder / configName;
  Json config = readJsonObject(path);
  if (config["peft_type"] != "LORA")
    throw badInput("{}: peft_type is {}, and only LORA is supported",
                   path.string(), excerpt(config["peft_type"]));
  for (const char *key : {"use_dora", "rank_pattern", "alpha_pattern",
                          "layer_replication", "alora_invocation_tokens"})
    if (!config[key].empty() && config[key] != false)
      throw badInput("{}: {} is not supported", path.string(), key);
  // The others change the model's own weights when PEFT loads them.
  if (const Json &start = config["init_lora_weights"];
      start.is_string() && start != "gaussian" && start != "eva" &&
      start != "orthogonal")
    throw badInput("{}: init_lora_weights is {}, which is not supported",
                   path.string(), excerpt(start));
  if (!exists(folder / weightsName) && exists(folder / "adapter_model.bin"))
    throw badInput(
        "{}: has only pickled weights, which are never opened. Load the "
        "adapter in PEFT and call save_pretrained, which writes safetensors.",
        folder.string());
  if (!hasAdapters(plan) || config["r"] != readOption(plan, "lora-rank") ||
      config["lora_alpha"] != readOption(plan, "lora-alpha") ||
      (config["use_rslora"] == true) != isRankStabilised(plan))
    throw badInput("{}: is an adapter, so it needs a plan compiled with "
                   "--lora-rank {} --lora-alpha {}{}. To take its settings, "
                   "give its folder to spcc as the MODEL.",
                   folder.string(), excerpt(config["r"]),
                   excerpt(config["lora_alpha"]),
                   config["use_rslora"] == true ? " --use-rslora"
                   : isRankStabilised(plan)     ? ", and no --use-rslora"
                                                : "");
  checkExpertLayout(plan, config, path);
  if (exists(folder / modelConfigName))
    checkAgreement(plan, folder / modelConfigName);
  return findBaseModel(folder);
}

bool keepsTies(const Path &folder) {
  return readJsonObject(folder / configName)["ensure_weight_tying"] == true;
}

std::vector<std::string> listDroppedSettings(const Plan &plan,
                                             const Path &folder) {
  Path path = folder / configName;
  Json config = readJsonObject(path);
  std::vector<std::string> lines;
  auto note = [&](const char *key, std::string_view outcome) {
    lines.push_back(fmt::format("{} has {} {}, which is dropped: {}",
                                path.string(), key, excerpt(config[key]),
                                outcome));
  };
  if (double dropout = readOption(plan, "lora-dropout", 0);
      config["lora_dropout"].is_number() && config["lora_dropout"] != dropout)
    note("lora_dropout",
         fmt::format("the plan was compiled with --lora-dropout {}", dropout));
  if (config["revision"].is_string() && config["revision"] != "main")
    note("revision", "the base model is opened by its name alone. For that "
                     "revision, set base_model_name_or_path to its folder.");
  return lines;
}

} // namespace sprun::peft
