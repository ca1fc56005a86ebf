#include "engine/Export.h"

#include "model/ExportedConfig.h"
#include "model/ModelFolder.h"
#include "model/OlderModel.h"
#include "model/Peft.h"
#include "model/Reference.h"
#include "plan/TrainingContract.h"
#include "support/Json.h"
#include "support/ModelLocation.h"

namespace sprun {
namespace {

constexpr std::string_view writingModel = "the writing of the model";

/// The trained tensors, in f32, under the names that `rename` gives.
TensorList listTrained(
    const Plan &plan,
    const std::function<std::vector<std::string>(const Parameter &)> &rename) {
  TensorList tensors;
  for (const auto &[name, parts] : groupByTensor(plan))
    if (const Parameter &first = *parts.front(); !first.is_frozen)
      for (const std::string &stored : rename(first))
        tensors.add(stored, StoredType::F32, parts);
  return tensors;
}

/// named_parameters() lists a tied tensor under the first of its names.
std::string nameInModel(const Parameter &parameter) {
  bool isListed = std::ranges::count(parameter.aliases, parameter.name) > 0;
  return isListed ? parameter.aliases.front() : parameter.name;
}

/// Gives the shards to ranks that are far apart, and so on different hosts.
/// Where the ranks have no file system in common, the root gets them all.
std::vector<TensorFile> dealShards(World &world, const Path &folder,
                                   std::span<const WeightFile> shards) {
  std::vector<int> writers = {0};
  if (shards.size() > 1 && world.size() > 1)
    writers = findRanksSharing(world, folder);
  std::vector<TensorFile> files;
  for (const WeightFile &shard : shards)
    files.push_back({(folder / shard.name).concat(stagedSuffix), shard.tensors,
                     writers[files.size() * writers.size() / shards.size()]});
  return files;
}

void commitAll(World &world, std::list<SafetensorsWriter> &files) {
  together(world, "the syncing of tensors", [&] {
    for (SafetensorsWriter &file : files)
      file.commit();
  });
}

/// PEFT takes the generation config from the base model, and not from the
/// adapter.
bool changesStopTokens(const ModelFiles &files, const WeightSource &base) {
  auto stopsIn = [](const ModelFiles &model) {
    for (const char *name : {"generation_config.json", "config.json"})
      if (model.contains(name))
        if (Json config = Json::parse(model.at(name), nullptr,
                                      /*allow_exceptions=*/false);
            config.is_object())
          return Json(config["eos_token_id"]);
    return Json();
  };
  try {
    return !base.seed && files.contains("generation_config.json") &&
           stopsIn(files) !=
               stopsIn(readModelFiles(locateModel(base.model).folder));
  } catch (const Error &) {
    // The base has gone since the run began, which must not cost the export.
    return false;
  }
}

} // namespace

Exporter::Exporter(const Plan &plan, const WeightSource &weights,
                   const ExportSettings &settings, Notify notify)
    : plan(plan), weights(weights), settings(settings),
      writesAdapter(peft::hasAdapters(plan) && !settings.mergesAdapters),
      notify(std::move(notify)) {}

TensorList Exporter::listTensors() const {
  if (writesAdapter)
    return listTrained(plan, [](const Parameter &parameter) {
      std::vector<std::string> names = peft::listSavedNames(parameter);
      for (std::string &name : names)
        name.insert(0, peft::prefix);
      return names;
    });
  TensorList tensors;
  const schema::OptionT *unties = findNamed(plan.options, "untie-embeddings");
  for (const auto &[name, parts] : groupByTensor(plan)) {
    const Parameter &first = *parts.front();
    if (!first.adapts.empty())
      continue;
    auto add = [&](const std::string &stored) {
      tensors.add(stored, weights.typeOf(first), parts, &weights);
    };
    add(weights.nameOf(first));
    // In an untied model, transformers also unties the head's bias, and so
    // needs it under both names.
    if (unties && unties->value == "true")
      for (const std::string &twin : peft::listSavedNames(first))
        if (twin != first.name && twin != weights.nameOf(first))
          add(twin);
  }
  for (const auto &[name, tensor] : weights.carried)
    tensors.specs.push_back(TensorSpec::copyOf(name, tensor));
  return tensors;
}

ModelFiles Exporter::prepareFiles(const TrainingFacts &facts) const {
  ModelFiles files = weights.files;
  editConfig(files, plan.model->export_edits);
  if (plan.model->head == Head::LastToken)
    if (std::optional<std::string> note =
            prepareScoring(files, facts.answerEndings))
      notify(*note);
  // An adapter with no such file has its base model as its reference.
  if (!facts.reference.empty())
    files[std::string(referenceFileName)] = facts.reference;
  else if (plan.model->reference != Reference::None && !writesAdapter)
    files[std::string(referenceFileName)] =
        describeReference(*viewWithoutAdapters(weights));
  if (!writesAdapter) {
    removeQuantisation(files);
    return files;
  }
  files[std::string(peft::configName)] = peft::describe(plan, weights);
  if (auto config = files.extract("config.json"))
    files[std::string(peft::modelConfigName)] = config.mapped();
  if (changesStopTokens(files, weights))
    notify(
        "the adapter was trained to stop at a token that its model does not, "
        "so generate with the generation_config.json in the adapter's folder");
  if (const auto *size = findNamed(plan.options, "vocab-size"))
    notify(fmt::format("before loading the adapter, call "
                       "resize_token_embeddings({}) on its model",
                       size->value));
  if (findNamed(plan.options, "rope-scaling") ||
      findNamed(plan.options, "rope-theta"))
    notify(fmt::format("the adapter needs the plan's RoPE, so load its model "
                       "with {} as the config",
                       peft::modelConfigName));
  return files;
}

int64_t Exporter::countBytes() const {
  int64_t bytes = 0;
  for (const TensorSpec &tensor : listTensors().specs)
    bytes += tensor.bytes();
  return bytes;
}

bool Exporter::readsFirstWeights() const {
  TensorList list = listTensors();
  return std::ranges::any_of(list.specs, [&](const TensorSpec &tensor) {
    return tensor.original ||
           list.origins[tensor.name].parts.front()->is_frozen;
  });
}

void Exporter::check(const Path &folder) const {
  checkKeepsBase(folder);
  if (findNamed(plan.options, "graph-hash") &&
      !findNamed(plan.options, "graph-is-stock") &&
      weights.files.contains("config.json"))
    notify("the plan was compiled from a graph, which may have been edited, "
           "and the export's config describes the stock architecture. If the "
           "graph was edited, transformers will compute another model than the "
           "one that is trained.");
  if (writesAdapter && weights.seed)
    notify("the model is random, and the export will have only its "
           "adapters. Give --merge-lora to keep it.");
  else if (weights.seed && std::ranges::count(plan.model->carried, "") > 0)
    notify("the model is random, so the export will have only its text model");
}

void Exporter::checkKeepsBase(const Path &folder) const {
  if (!writesAdapter || weights.seed)
    return;
  std::error_code ignored;
  Path model = weights.model;
  if (equivalent(folder,
                 is_regular_file(model, ignored) ? model.parent_path() : model,
                 ignored))
    throw badInput("--out {}: holds the model, which the adapter needs. Name "
                   "another folder, or give --merge-lora.",
                   folder.string());
}

void Exporter::write(World &world, const Path &folder,
                     const StretchSource &trained,
                     const TrainingFacts &facts) const {
  auto checkWeights = [&] {
    if (readsFirstWeights())
      weights.checkIntact();
  };
  together(world, writingModel, [&] {
    checkWeights();
    if (!world.isRoot())
      return;
    checkKeepsBase(folder);
    create_directories(folder);
  });
  TensorList list = listTensors();
  // PEFT cannot load shards.
  std::vector<WeightFile> shards = {
      {std::string(peft::weightsName), list.specs}};
  if (!writesAdapter)
    shards = splitIntoShards(list.specs, settings.maxShardBytes);
  std::list<SafetensorsWriter> own =
      writeTensors(world, dealShards(world, folder, shards),
                   {plan, list, trained, &weights});
  together(world, writingModel, checkWeights);
  commitAll(world, own);
  together(world, writingModel, [&] {
    if (world.isRoot())
      publish(folder, shards, prepareFiles(facts));
  });
}

/// The weights are on the disk before an older model is touched. They, or their
/// index, get their name last, so a folder that has that name is whole.
void Exporter::publish(const Path &folder, std::span<const WeightFile> shards,
                       const ModelFiles &files) const {
  if (settings.replacesModel)
    removeOlderModel(folder, files);
  std::vector<Path> staged;
  for (const WeightFile &shard : shards)
    staged.push_back((folder / shard.name).concat(stagedSuffix));
  if (settings.replacesModel || !writesAdapter)
    removeOlderShards(folder, staged);
  reportStrayFiles(folder, files, notify);
  writeModelFiles(files, folder);
  for (const Path &path : staged)
    rename(path, folder / path.stem());
  syncPath(folder);
  if (shards.size() > 1)
    writeModelFiles({{std::string(shardIndexName), describeShards(shards)}},
                    folder);
}

void writeGradients(const Plan &plan, World &world, const Path &file,
                    const StretchSource &gradients) {
  auto *name = peft::hasAdapters(plan) ? peft::nameInModel : nameInModel;
  TensorList list = listTrained(plan, [&](const Parameter &parameter) {
    return std::vector{name(parameter)};
  });
  std::list<SafetensorsWriter> own = writeTensors(
      world, {{TensorFile{file, list.specs}}}, {plan, list, gradients});
  commitAll(world, own);
}

} // namespace sprun
