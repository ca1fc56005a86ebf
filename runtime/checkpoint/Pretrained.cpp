// Weights in a Hugging Face folder: one safetensors file, or an index of many.

#include "checkpoint/ModelFolder.h"
#include "support/Json.h"
#include "support/ModelLocation.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <list>
#include <set>

namespace sprun {
namespace {

std::set<Path> readIndex(const Path &index) {
  Json root = readJsonObject(index);
  if (!root["weight_map"].is_object())
    throw badInput("{}: has no weight_map", index.string());
  std::set<Path> paths;
  for (const Json &name : root["weight_map"]) {
    if (!name.is_string() || Path(name.get<std::string>()).has_parent_path())
      throw badInput("{}: weight_map has {}, which is not the name of a file "
                     "in this folder",
                     index.string(), excerpt(name));
    paths.insert(index.parent_path() / name.get<std::string>());
  }
  return paths;
}

std::set<Path> findWeightFiles(const Path &folder) {
  if (exists(folder / "model.safetensors"))
    return {folder / "model.safetensors"};
  if (exists(folder / "model.safetensors.index.json"))
    return readIndex(folder / "model.safetensors.index.json");
  if (exists(folder / "pytorch_model.bin") ||
      exists(folder / "pytorch_model.bin.index.json"))
    throw badInput("{}: has only pickled weights, which are never opened. Load "
                   "the model in transformers and call save_pretrained, which "
                   "writes safetensors.",
                   folder.string());
  throw badInput("{}: has no model.safetensors and no index of shards. Give "
                 "--weights MODEL, or --init random.",
                 folder.string());
}

class Pretrained final : public WeightSource {
public:
  Pretrained(const Plan &plan, const Path &folder, uint64_t seed)
      : folder(folder) {
    files = readModelFiles(folder);
    for (const Path &path : findWeightFiles(folder)) {
      const SafetensorsFile &file = opened.emplace_back(path);
      for (const auto &[name, tensor] : file.tensors())
        if (!unclaimed.try_emplace(name, &tensor, &file).second)
          throw badInput("{}: tensor {} is in another shard too", path.string(),
                         printable(name));
    }
    for (const Parameter &parameter : plan.parameters) {
      if (const StoredTensor *tensor = claim(parameter)) {
        tensors[parameter.name] = tensor;
        continue;
      }
      heads = makeRandomWeights(plan, seed);
      notices.push_back(
          fmt::format("{} has no {}, so that head starts from random weights",
                      folder.string(), printable(parameter.name)));
    }
    if (!unclaimed.empty())
      notices.push_back(fmt::format(
          "{} has {} that the model does not use, such as {}", folder.string(),
          formatCount(std::ssize(unclaimed), "tensor"),
          printable(unclaimed.begin()->first)));
  }

  void read(const Parameter &parameter, int64_t start,
            std::span<float> values) const override {
    if (auto found = tensors.find(parameter.name); found != tensors.end())
      found->second->read(start, values);
    else
      heads->read(parameter, start, values);
  }

  void release() const override {
    for (const SafetensorsFile &file : opened)
      file.releasePages();
  }

  StoredType typeOf(const Parameter &parameter) const override {
    // A new head takes the type of the rest.
    auto found = tensors.contains(parameter.name) ? tensors.find(parameter.name)
                                                  : tensors.begin();
    return found == tensors.end()
               ? StoredType::F32
               : found->second->floatType().value_or(StoredType::F32);
  }

private:
  /// A tied tensor may be stored under any of its names, or under several.
  const StoredTensor *claim(const Parameter &parameter) {
    std::vector<std::string> names = parameter.aliases;
    names.insert(names.begin(), parameter.name);
    const StoredTensor *chosen = nullptr;
    for (const std::string &name : names) {
      auto node = unclaimed.extract(name);
      if (!node)
        continue;
      auto [tensor, file] = node.mapped();
      std::string where =
          fmt::format("{}: tensor {}", file->path().string(), printable(name));
      if (tensor->shape != parameter.checkpoint_shape)
        throw badInput("{} has shape {}, but the plan needs {}", where,
                       tensor->shape, parameter.checkpoint_shape);
      if (!tensor->floatType())
        throw badInput("{} is {}, but weights must be F32, F16 or BF16", where,
                       printable(tensor->dtype));
      if (chosen && chosen->bytes != tensor->bytes)
        throw badInput("{} differs from {}, which the config ties it to. Untie "
                       "them in the config, and compile again.",
                       where, printable(parameter.name));
      chosen = tensor;
    }
    if (!chosen && !parameter.is_head)
      throw badInput("{}: the weights have no tensor {}", folder.string(),
                     printable(parameter.name));
    return chosen;
  }

  Path folder;
  std::list<SafetensorsFile> opened;
  std::map<std::string,
           std::pair<const StoredTensor *, const SafetensorsFile *>>
      unclaimed;
  std::map<std::string, const StoredTensor *> tensors;
  std::unique_ptr<WeightSource> heads;
};

} // namespace

std::unique_ptr<WeightSource> openPretrained(const Plan &plan,
                                             const std::string &model,
                                             uint64_t seed,
                                             bool needsGradients) {
  ModelLocation location = locateModel(model);
  if (location.folder.empty())
    throw badInput("{}: is a config, which has no weights. Give --weights a "
                   "model's folder, or --init random.",
                   model);
  checkConfig(plan, location.config, needsGradients);
  auto weights = std::make_unique<Pretrained>(plan, location.folder, seed);
  weights->model = location.source;
  return weights;
}

} // namespace sprun
