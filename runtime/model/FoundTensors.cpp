#include "model/FoundTensors.h"

#include "support/Text.h"

#include <fmt/ranges.h>

namespace sprun {
namespace {

std::set<Path> readIndex(const Path &index) {
  Json root = readJsonObject(index);
  if (!root["weight_map"].is_object())
    throw badInput("{}: has no weight_map", index.string());
  std::set<Path> paths;
  for (const Json &name : root["weight_map"]) {
    if (!name.is_string() || !isFileName(name.get<std::string>()))
      throw badInput("{}: weight_map has {}, which is not the name of a file "
                     "in this folder",
                     index.string(), excerpt(name));
    paths.insert(index.parent_path() / name.get<std::string>());
  }
  return paths;
}

/// Scales cover the tensor, each row or each block, as their shape shows.
std::optional<StoredTensor::Scales>
fitScales(const Shape &shape, const StoredTensor &scales, Fp8Blocks blocks) {
  if (shape.size() < 2 || elementCount(shape) == 0)
    return std::nullopt;
  int64_t rows = shape.rbegin()[1], columns = shape.back();
  for (Fp8Blocks block : {blocks, {1, columns}, {rows, columns}}) {
    Shape grid = shape;
    grid.rbegin()[1] = (rows + block.rows - 1) / block.rows;
    grid.back() = (columns + block.columns - 1) / block.columns;
    // A last dimension of 1 may be left out.
    while (grid != scales.shape && !grid.empty() && grid.back() == 1)
      grid.pop_back();
    if (grid == scales.shape)
      return {{&scales, block.rows, block.columns}};
  }
  return std::nullopt;
}

/// Training keeps activations and the KV cache wide, and weights that are
/// symmetric have zero points of 0.
bool isForQuantisedInference(std::string_view name) {
  constexpr std::string_view endings[] = {
      "activation_scale", ".input_scale", ".output_scale", ".k_scale",
      ".v_scale",         ".q_scale",     ".kv_scale",     "_zero_point"};
  return std::ranges::any_of(
      endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

} // namespace

std::set<Path> findWeightFiles(const Path &folder) {
  if (is_regular_file(folder))
    return {folder};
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

std::string locate(const std::string &name, const FoundTensor &tensor) {
  return fmt::format("{}: tensor {}", tensor.file->path().string(),
                     printable(name));
}

std::string withoutBasePrefix(const std::string &name) {
  size_t dot = name.find('.');
  return dot < name.find('*') ? name.substr(dot + 1) : name;
}

std::vector<std::string> listSpellings(const Parameter &parameter,
                                       bool wasImported) {
  std::vector<std::string> names = parameter.aliases;
  names.insert(names.begin(), parameter.name);
  if (!wasImported)
    return names;
  if (std::ranges::count(parameter.name, '.') > 1)
    names.push_back(withoutBasePrefix(parameter.name));
  for (const std::string &name : std::vector(names))
    for (auto [now, old] : {std::pair("weight", "gamma"), {"bias", "beta"}})
      if (name.ends_with(fmt::format("LayerNorm.{}", now)))
        names.push_back(name.substr(0, name.rfind('.') + 1) + old);
  return names;
}

void checkWeight(const std::string &name, const FoundTensor &tensor,
                 const Shape &shape, const Shape &wanted) {
  if (shape != wanted)
    throw badInput("{} has shape {}, but the plan needs {}",
                   locate(name, tensor), tensor.shape, wanted);
  if (!tensor.floatType())
    throw badInput(
        "{} is {}, but weights must be F32, F16 or BF16{}",
        locate(name, tensor), printable(tensor.dtype),
        tensor.isFp8() ? " where the config has no quantization_config" : "");
}

void joinMxfp4(FoundTensors &tensors) {
  constexpr std::string_view ending = "_blocks";
  constexpr int64_t blockSize = 32;
  std::vector<std::string> names;
  for (const auto &[name, tensor] : tensors)
    if (name.ends_with(ending))
      names.push_back(name.substr(0, name.size() - ending.size()));
  for (const std::string &name : names) {
    auto blocks = tensors.extract(name + std::string(ending));
    auto scales = tensors.extract(name + "_scales");
    FoundTensor &tensor = blocks.mapped();
    std::string where = locate(blocks.key(), tensor);
    if (tensor.dtype != "U8" || tensor.shape.size() < 3 ||
        tensor.shape.back() != blockSize / 2)
      throw badInput(
          "{} is {} of shape {}, but MXFP4 has rows of blocks of 16 U8", where,
          printable(tensor.dtype), tensor.shape);
    if (!scales)
      throw badInput("{} has no {}_scales to widen it with", where,
                     printable(name));
    tensor.shape.pop_back();
    if (!scales.mapped().holdsPowersOfTwo() ||
        scales.mapped().shape != tensor.shape)
      throw badInput("{} is {} of shape {}, but its blocks need U8 of shape {}",
                     locate(scales.key(), scales.mapped()),
                     printable(scales.mapped().dtype), scales.mapped().shape,
                     tensor.shape);
    // An empty tensor may have any extents.
    if (!tensor.bytes.empty())
      tensor.shape.back() *= blockSize;
    tensor.dtype = StoredTensor::mxfp4;
    tensor.scales = {&scales.mapped().file->tensors().at(scales.key()), 1,
                     blockSize};
    if (!tensors.emplace(name, tensor).second)
      throw badInput("{} is also stored as {}", where, printable(name));
  }
}

void attachScales(FoundTensors &tensors, Fp8Blocks blocks) {
  std::erase_if(tensors, [](const auto &entry) {
    return isForQuantisedInference(entry.first);
  });
  for (auto &[name, tensor] : tensors) {
    // Both are factors: the first is the inverse of what quantising applied.
    auto found = tensors.extract(name + "_scale_inv");
    if (!found)
      found = tensors.extract(name + "_scale");
    if (!found && tensor.isFp8())
      throw badInput(
          "{} is {}, and has no {}_scale_inv or _scale to widen it with",
          locate(name, tensor), tensor.dtype, printable(name));
    if (!found)
      continue;
    const StoredTensor &scales = found.mapped().file->tensors().at(found.key());
    std::string where = locate(found.key(), found.mapped());
    if (!tensor.isFp8())
      throw badInput("{} scales a tensor that is {}, and only FP8 is supported",
                     where, printable(tensor.dtype));
    if (!scales.floatType() && !scales.holdsPowersOfTwo())
      throw badInput("{} is {}, but scales must be F32, F16, BF16 or F8_E8M0",
                     where, printable(scales.dtype));
    auto fit = fitScales(tensor.shape, scales, blocks);
    if (!fit)
      throw badInput(
          "{} has shape {}, which is not one scale for a tensor of {}, "
          "for each of its rows, or for each block of {} by {}",
          where, scales.shape, tensor.shape, blocks.rows, blocks.columns);
    tensor.scales = *fit;
  }
}

} // namespace sprun
