// Turns what a user calls a MODEL into files.

#ifndef SPRUN_SUPPORT_MODELLOCATION_H
#define SPRUN_SUPPORT_MODELLOCATION_H

#include "support/Files.h"

#include <string>

namespace sprun {

struct ModelLocation {
  Path config;
  /// Where the weights and the tokenizer are. Empty for a lone config file.
  Path folder;
  /// Finds the folder again from any working directory: the hub name if that
  /// is what was given, else the absolute path.
  std::string source;
};

/// `model` is a Hugging Face folder, a hub name in the local Hugging Face
/// cache, or a config file.
ModelLocation locateModel(const std::string &model);

constexpr std::string_view adapterConfigName = "adapter_config.json";
constexpr std::string_view adapterWeightsName = "adapter_model.safetensors";
/// Under its own name, the model's config would make transformers look for the
/// model's weights beside the adapter.
constexpr std::string_view adapterModelConfigName = "model_config.json";

/// Whether `model` is a folder that PEFT saved an adapter in.
bool isAdapterFolder(const std::string &model);
/// The MODEL that such an adapter is for.
std::string findBaseModel(const Path &adapter);

} // namespace sprun

#endif // SPRUN_SUPPORT_MODELLOCATION_H
