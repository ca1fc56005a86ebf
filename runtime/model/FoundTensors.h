// The tensors in a Hugging Face folder: one safetensors file, or an index of
// many.

#ifndef SPRUN_MODEL_FOUNDTENSORS_H
#define SPRUN_MODEL_FOUNDTENSORS_H

#include "formats/Safetensors.h"
#include "support/Quantisation.h"

#include <set>

namespace sprun {

/// `folder` may also be the one file itself.
std::set<Path> findWeightFiles(const Path &folder);

struct FoundTensor : StoredTensor {
  const SafetensorsFile *file;
};

/// By name.
using FoundTensors = std::map<std::string, FoundTensor>;

/// "FILE: tensor NAME", to start a message.
std::string locate(const std::string &name, const FoundTensor &tensor);

/// The names that transformers takes for a tensor's: with no prefix for the
/// base model, as in a checkpoint with no head, and with TensorFlow's names for
/// a layer norm's.
std::vector<std::string> listSpellings(const Parameter &parameter,
                                       bool wasImported);
std::string withoutBasePrefix(const std::string &name);

/// Throws unless the tensor has a type that weights can have, and `shape`,
/// which is the one that it is read as, is `wanted`.
void checkWeight(const std::string &name, const FoundTensor &tensor,
                 const Shape &shape, const Shape &wanted);

/// Makes a tensor NAME of each NAME_blocks and NAME_scales.
void joinMxfp4(FoundTensors &tensors);

/// Gives each FP8 tensor its scales, and takes those out of `tensors`, with all
/// else that only quantised inference reads.
void attachScales(FoundTensors &tensors, Fp8Blocks blocks);

} // namespace sprun

#endif // SPRUN_MODEL_FOUNDTENSORS_H
