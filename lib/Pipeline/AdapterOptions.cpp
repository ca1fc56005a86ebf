#include "AdapterOptions.h"

#include "spcc/Import/Import.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/ModelLocation.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using sprun::AnyOption;
using sprun::CompileOptions;
using sprun::Json;

namespace spcc {
namespace {

void infer(AnyOption &option, const Json &value, const sprun::Path &file,
           std::string_view key) {
  if (value.is_null())
    return;
  option.offer(sprun::makeSetting(option.spec(), {{value.dump()}},
                                  fmt::format("{}: {}", file.string(), key)),
               sprun::OptionSource::Inferred);
}

/// PEFT passes over a name that the model lacks, as one expression does.
Json joinTargets(const Json &targets) {
  if (!targets.is_array())
    return targets.is_null() ? targets : Json::array({targets});
  llvm::SmallVector<std::string> names;
  for (const Json &name : targets)
    names.push_back(llvm::Regex::escape(
        name.is_string() ? name.get<std::string>() : name.dump()));
  llvm::sort(names);
  return Json::array({"(.*\\.)?(" + llvm::join(names, "|") + ")"});
}

/// PEFT lists both names of a task's head, which is trained anyway.
Json withoutHeads(const Json &modules) {
  Json kept = Json::array();
  for (const Json &name : modules)
    if (name != "score" && name != "classifier")
      kept.push_back(name);
  return kept.empty() ? Json() : kept;
}

/// Our own export has the config that the adapter was trained with.
void takeGrownVocabulary(CompileOptions &options, const sprun::Path &folder) {
  sprun::Path file = folder / "model_config.json";
  if (!exists(file) || options.addTokens)
    return;
  auto readSize = [](const sprun::Path &config) {
    Json root = sprun::readJsonObject(config);
    const Json *size =
        sprun::findFirst(root, {{"text_config.vocab_size", "vocab_size"}})
            .value;
    return size ? *size : Json();
  };
  if (Json size = readSize(file);
      size != readSize(sprun::locateModel(sprun::findBaseModel(folder)).config))
    infer(options.vocabSize, size, file, "vocab_size");
}

} // namespace

void takeAdapterOptions(CompileOptions &options) {
  std::string folder = *options.model;
  if (!sprun::isAdapterFolder(folder)) {
    folder = options.weights.valueOr("");
    if (options.loraRank || folder.empty() || !sprun::isAdapterFolder(folder))
      return;
  }
  sprun::Path file = sprun::Path(folder) / sprun::adapterConfigName;
  Json config = sprun::readJsonObject(file);
  for (const char *key : {"layers_to_transform", "exclude_modules"})
    if (!config[key].empty() && !options.loraTargets)
      throw sprun::badInput("{}: {} is not read. Name the adapted layers in "
                            "--lora-targets, with a regular expression.",
                            file.string(), key);
  if (!config["target_parameters"].empty())
    throw sprun::badInput(
        "{}: target_parameters is not supported: experts take no adapters",
        file.string());
  config["target_modules"] = joinTargets(config["target_modules"]);
  config["modules_to_save"] = withoutHeads(config["modules_to_save"]);
  for (auto [option, key] :
       std::initializer_list<std::pair<AnyOption *, const char *>>{
           {&options.loraRank, "r"},
           {&options.loraAlpha, "lora_alpha"},
           {&options.loraDropout, "lora_dropout"},
           {&options.useRslora, "use_rslora"},
           {&options.loraTargets, "target_modules"},
           {&options.trainModules, "modules_to_save"}})
    infer(*option, config[key], file, key);
  // PEFT gives each saved module its own copy, unless it is told to keep ties.
  llvm::Regex tables(
      "embed_tokens|lm_head|wte|word_embeddings|tok_embeddings|decoder");
  if (tables.match(config["modules_to_save"].dump()) &&
      config["ensure_weight_tying"] != true)
    infer(options.untieEmbeddings, true, file, "modules_to_save");
  takeGrownVocabulary(options, folder);
}

graph::AddAdaptersPassOptions readAdapters(const CompileOptions &options) {
  for (const AnyOption *option : std::initializer_list<const AnyOption *>{
           &options.loraTargets, &options.loraDropout, &options.useRslora,
           &options.trainModules, &options.quantizeBase})
    if (!options.loraRank && option->given() &&
        !isDefault(option->spec(), option->text()))
      throw sprun::badInput("{} needs --lora-rank", option->origin());
  if (*options.loraDropout == 1)
    throw sprun::badInput("{}: must be below 1", options.loraDropout.origin());
  auto list = [](const auto &option) {
    return llvm::to_vector(option.valueOr({}));
  };
  // As in PEFT, a new head is trained in full beside the adapters.
  return {.rank = options.loraRank.valueOr(0),
          .alpha = options.loraAlpha.valueOr(0),
          .trainsHead = hasNewHead(*options.task),
          .trainsVocabulary = options.vocabSize || options.addTokens,
          .isRankStabilised = *options.useRslora,
          .dropout = hasDropout(*options.task) ? *options.loraDropout : 0,
          .targets = list(options.loraTargets),
          .trainedModules = list(options.trainModules)};
}

} // namespace spcc
