// Which files of a Hugging Face folder hold weights, and which tensors each
// has.

#ifndef SPRUN_MODEL_WEIGHTFILES_H
#define SPRUN_MODEL_WEIGHTFILES_H

#include "formats/Safetensors.h"

namespace sprun {

constexpr std::string_view shardIndexName = "model.safetensors.index.json";

/// Tensors that follow each other in a list, and the file that they go to.
struct WeightFile {
  std::string name;
  std::span<const TensorSpec> tensors;
};

/// As save_pretrained does it: model.safetensors if all fit in `maxBytes`, and
/// numbered shards otherwise. A tensor is never split.
std::vector<WeightFile> splitIntoShards(std::span<const TensorSpec> tensors,
                                        int64_t maxBytes);

/// The contents of the index.
std::string describeShards(std::span<const WeightFile> shards);

/// Whether `splitIntoShards` may give a file this name, or it is the index's.
bool isShardName(const std::string &name);

/// The files that transformers, PEFT or vLLM may load as the folder's weights,
/// in any format. Indexes come before the shards that they name.
std::vector<Path> listWeightFiles(const Path &folder);

/// The files that hold a model converted to another format, such as GGUF.
std::vector<Path> listConvertedModels(const Path &folder);

} // namespace sprun

#endif // SPRUN_MODEL_WEIGHTFILES_H
