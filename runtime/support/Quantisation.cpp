#include "support/Quantisation.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>

namespace sprun {
namespace {

JsonMatch findQuantisation(const Json &config) {
  const std::string places[] = {"quantization_config",
                                "text_config.quantization_config"};
  return findFirst(config, places);
}

/// A value within quantization_config, which knows its own name.
struct QuantisationKey {
  QuantisationKey operator[](const std::string &key) const {
    return {value.contains(key) ? value.at(key) : Json(),
            fmt::format("{}.{}", name, printable(key))};
  }

  Error refuse() const {
    return badInput(
        "{} is {}: such quantised weights are not supported. Supported: "
        "FP8 by tensor, row or block, with the quant_method fp8 or "
        "compressed-tensors, and mxfp4.",
        name, value.is_null() ? "missing" : excerpt(value));
  }

  void require(const std::vector<Json> &allowed) const {
    if (std::find(allowed.begin(), allowed.end(), value) == allowed.end())
      throw refuse();
  }

  Json value;
  std::string name;
};

void readBlockSize(const QuantisationKey &size, Fp8Blocks &blocks) {
  if (size.value.is_null())
    return;
  if (!size.value.is_array() || size.value.size() != 2 ||
      !std::all_of(size.value.begin(), size.value.end(), [](const Json &side) {
        return side.is_number_integer() && side >= 1 && side <= INT32_MAX;
      }))
    throw badInput("{} is {}: it must be two whole numbers of at least 1",
                   size.name, excerpt(size.value));
  blocks = {size.value[0], size.value[1]};
}

void readCompressedTensors(const QuantisationKey &settings, Fp8Blocks &blocks) {
  settings["format"].require({"float-quantized", "naive-quantized", nullptr});
  settings["sparsity_config"]["format"].require({"dense", nullptr});
  // These rotate the weights, and with them the layers' inputs.
  settings["transform_config"].require({Json::object(), nullptr});
  QuantisationKey groups = settings["config_groups"];
  if (!groups.value.is_object())
    throw groups.refuse();
  for (const auto &group : groups.value.items()) {
    QuantisationKey weights = groups[group.key()]["weights"];
    weights["type"].require({"float"});
    weights["num_bits"].require({8});
    weights["symmetric"].require({true, nullptr});
    weights["strategy"].require({"tensor", "channel", "block", nullptr});
    readBlockSize(weights["block_structure"], blocks);
  }
}

} // namespace

std::optional<Quantisation> readQuantisation(const Json &config,
                                             const Path &path) {
  JsonMatch found = findQuantisation(config);
  if (!found.value)
    return std::nullopt;
  QuantisationKey settings{*found.value,
                           fmt::format("{}: {}", path.string(), found.key)};
  QuantisationKey method = settings["quant_method"];
  if (method.value == "mxfp4")
    return Quantisation{.isMxfp4 = true};
  Fp8Blocks blocks;
  if (method.value == "fp8")
    readBlockSize(settings["weight_block_size"], blocks);
  else if (method.value == "compressed-tensors")
    readCompressedTensors(settings, blocks);
  else
    throw(method.value.is_null() ? settings : method).refuse();
  return Quantisation{.fp8 = blocks};
}

bool describeAsWidened(Json &config) {
  if (!findQuantisation(config).value)
    return false;
  if (!config.contains("dtype"))
    config["torch_dtype"] = nullptr;
  auto widen = [](Json &section) {
    section.erase("quantization_config");
    for (const char *key : {"dtype", "torch_dtype"})
      if (section.contains(key))
        section[key] = "bfloat16";
  };
  widen(config);
  for (Json &section : config)
    if (section.is_object())
      widen(section);
  return true;
}

} // namespace sprun
