#include "model/WeightFiles.h"

#include "support/Json.h"
#include "support/Text.h"

#include <fnmatch.h>
#include <set>

namespace sprun {
namespace {

/// Patterns are the shell's, with its extensions.
bool matches(const char *pattern, const std::string &name) {
  return ::fnmatch(pattern, name.c_str(), FNM_EXTMATCH) == 0;
}

std::vector<Path> listMatching(const Path &folder, const char *pattern) {
  std::vector<Path> paths;
  std::error_code ignored;
  for (const auto &entry : std::filesystem::directory_iterator(folder, ignored))
    if (!entry.is_directory(ignored) &&
        matches(pattern, entry.path().filename()))
      paths.push_back(entry.path());
  std::ranges::sort(paths);
  return paths;
}

/// A shard may have any name. A damaged index names none.
std::vector<Path> listIndexedShards(const Path &index) {
  std::vector<Path> paths;
  Json root = Json::parse(is_regular_file(index) ? readFile(index) : "",
                          nullptr, /*allow_exceptions=*/false);
  if (root.is_object())
    for (const Json &name : root["weight_map"])
      if (name.is_string() && isFileName(name.get<std::string>()) &&
          matches("*.@(safetensors|bin|h5|msgpack)", name))
        paths.push_back(index.parent_path() / name.get<std::string>());
  return paths;
}

} // namespace

std::vector<WeightFile> splitIntoShards(std::span<const TensorSpec> tensors,
                                        int64_t maxBytes) {
  std::vector<WeightFile> shards;
  do {
    size_t count = 0;
    for (int64_t bytes = 0; count < tensors.size(); ++count)
      if (bytes += tensors[count].bytes(); bytes > maxBytes && count > 0)
        break;
    shards.push_back({"model.safetensors", tensors.first(count)});
    tensors = tensors.subspan(count);
  } while (!tensors.empty());
  for (size_t number = 0; shards.size() > 1 && number < shards.size(); ++number)
    shards[number].name = fmt::format("model-{:05}-of-{:05}.safetensors",
                                      number + 1, shards.size());
  return shards;
}

std::string describeShards(std::span<const WeightFile> shards) {
  Json index;
  int64_t bytes = 0;
  for (const WeightFile &shard : shards) {
    for (const TensorSpec &tensor : shard.tensors) {
      index["weight_map"][tensor.name] = shard.name;
      bytes += tensor.bytes();
    }
  }
  index["metadata"]["total_size"] = bytes;
  return index.dump(2) + "\n";
}

bool isShardName(const std::string &name) {
  return name == shardIndexName ||
         matches("model?(-+([0-9])-of-+([0-9])).safetensors", name);
}

std::vector<Path> listWeightFiles(const Path &folder) {
  // After the stem may come a precision and a shard's number. Any other word
  // there, as in model.best.safetensors, is taken for a copy that the user
  // keeps.
  const std::string variant = "?(.?(fp|bf|safetensors)*([0-9]))";
  const std::string weights =
      "@(model|pytorch_model|tf_model|flax_model|adapter_model|consolidated)" +
      variant + "?(-+([0-9])-of-+([0-9])).@(safetensors|bin|h5|msgpack|pth)";
  std::vector<Path> indexes =
      listMatching(folder, (weights + ".index" + variant + ".json").c_str());
  std::set<Path> others;
  for (const Path &index : indexes)
    for (const Path &shard : listIndexedShards(index))
      others.insert(shard);
  for (const Path &path : listMatching(folder, weights.c_str()))
    others.insert(path);
  indexes.insert(indexes.end(), others.begin(), others.end());
  return indexes;
}

std::vector<Path> listConvertedModels(const Path &folder) {
  return listMatching(folder, "*.@(gguf|onnx|ot|tflite)");
}

} // namespace sprun
