#include "AdapterOptions.h"

#include "formats/Safetensors.h"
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

std::string joinAlternatives(const Json &names) {
  llvm::SmallVector<std::string> words;
  for (const Json &name : names)
    words.push_back(llvm::Regex::escape(
        name.is_string() ? name.get<std::string>() : name.dump()));
  llvm::sort(words);
  return "(" + llvm::join(words, "|") + ")";
}

/// PEFT passes over a name that the model lacks, as one expression does.
Json joinTargets(const Json &targets, const Json &layers) {
  if (targets.empty())
    return nullptr;
  if (!targets.is_array())
    return Json::array({targets});
  std::string start =
      layers.empty() ? "" : ".*\\." + joinAlternatives(layers) + "\\.";
  return Json::array({start + "(.*\\.)?" + joinAlternatives(targets)});
}

/// PEFT lists both names of a task's head, which is trained anyway.
Json withoutHeads(const Json &modules) {
  Json kept = Json::array();
  for (const Json &name : modules)
    if (name != "score" && name != "classifier")
      kept.push_back(name);
  return kept.empty() ? Json() : kept;
}

bool namesTable(llvm::StringRef text) {
  return llvm::Regex("embed_tokens|lm_head|wte|word_embeddings|"
                     "tok_embeddings|decoder")
      .match(text);
}

Json readKey(const sprun::Path &config, const std::string &key) {
  Json root = sprun::readJsonObject(config);
  std::string nested = "text_config." + key;
  const Json *value = sprun::findFirst(root, {{nested, key}}).value;
  return value ? *value : Json();
}

/// An adapter for a grown vocabulary holds the whole embedding.
void takeGrownVocabulary(CompileOptions &options, const sprun::Path &folder,
                         const sprun::Path &baseConfig) {
  sprun::Path file = folder / sprun::adapterWeightsName;
  if (!exists(file))
    return;
  llvm::Regex embedding(
      "\\.(embed_tokens|wte|word_embeddings|tok_embeddings)\\.weight$");
  for (sprun::SafetensorsFile weights(file);
       const auto &[name, tensor] : weights.tensors()) {
    if (!embedding.match(name) || tensor.shape.empty())
      continue;
    int64_t rows = tensor.shape[0];
    if (options.addTokens && exists(folder / "tokenizer.json"))
      rows = std::max(rows, countTokens(folder, options.addTokens));
    else if (options.addTokens)
      return;
    if (Json stored = readKey(baseConfig, "vocab_size");
        stored.is_number() && rows != stored)
      infer(options.vocabSize, rows, file, name);
  }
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
  if (config["target_parameters"].empty())
    config["target_parameters"] = nullptr;
  if (!config["exclude_modules"].empty() && !options.loraTargets)
    throw sprun::badInput(
        "{}: exclude_modules is not read. Name the adapted "
        "layers in --lora-targets, with a regular expression.",
        file.string());
  config["target_modules"] =
      joinTargets(config["target_modules"], config["layers_to_transform"]);
  config["modules_to_save"] = withoutHeads(config["modules_to_save"]);
  for (auto [option, key] :
       std::initializer_list<std::pair<AnyOption *, const char *>>{
           {&options.loraRank, "r"},
           {&options.loraAlpha, "lora_alpha"},
           {&options.loraDropout, "lora_dropout"},
           {&options.useRslora, "use_rslora"},
           {&options.loraTargets, "target_modules"},
           {&options.loraParameters, "target_parameters"},
           {&options.trainModules, "modules_to_save"}})
    infer(*option, config[key], file, key);
  // PEFT gives each saved module its own copy, unless it is told to keep ties.
  if (namesTable(config["modules_to_save"].dump()) &&
      config["ensure_weight_tying"] != true)
    infer(options.untieEmbeddings, true, file, "modules_to_save");
  // Our own export has the config that the adapter was trained with.
  sprun::Path base = sprun::locateModel(sprun::findBaseModel(folder)).config,
              trained = sprun::Path(folder) / sprun::adapterModelConfigName;
  if (const char *key = "tie_word_embeddings"; exists(trained) &&
                                               readKey(trained, key) == false &&
                                               readKey(base, key) != false)
    infer(options.untieEmbeddings, true, trained, key);
  takeGrownVocabulary(options, folder, base);
}

graph::AddAdaptersPassOptions readAdapters(const CompileOptions &options) {
  for (const AnyOption *option : std::initializer_list<const AnyOption *>{
           &options.loraTargets, &options.loraParameters, &options.loraDropout,
           &options.useRslora, &options.trainModules, &options.quantizeBase})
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
          .expertTargets = list(options.loraParameters),
          .trainedModules = list(options.trainModules)};
}

} // namespace spcc
