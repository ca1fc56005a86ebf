// Where a job's first weights come from.

#ifndef SPRUN_MODEL_WEIGHTSOURCE_H
#define SPRUN_MODEL_WEIGHTSOURCE_H

#include "exec/Executor.h"
#include "formats/Safetensors.h"
#include "plan/ExpertLayout.h"

namespace sprun {

/// The files of a model other than its weights, by their paths in its folder.
using ModelFiles = std::map<std::string, std::string>;

std::string checksumOf(const ModelFiles &files);
/// Each appears whole or not at all.
void writeModelFiles(const ModelFiles &files, const Path &folder);

class WeightSource {
public:
  virtual ~WeightSource() = default;

  /// A parameter's values from row-major index `start` on.
  virtual void read(const Parameter &parameter, int64_t start,
                    std::span<float> values) const = 0;
  /// Called when a parameter has been read.
  virtual void release() const {}

  /// Prefers a file that was overwritten to one that was replaced.
  virtual std::optional<ChangedFile> findChange() const { return std::nullopt; }
  /// Throws if a file was overwritten, so that what was read may be wrong.
  void checkIntact() const;

  /// Throws if training has made a NaN or an infinity of a finite weight.
  /// Nothing else would notice that the last update overflowed.
  void checkTrained(const Parameter &parameter, int64_t start,
                    std::span<const float> trained) const;

  /// The type that the export gives the parameter.
  virtual StoredType typeOf(const Parameter &parameter) const = 0;
  /// The name that the export gives it.
  virtual std::string nameOf(const Parameter &parameter) const {
    return parameter.name;
  }
  /// The layout that it gives a parameter that holds experts.
  virtual ExpertLayout layoutOf(const Parameter &parameter) const {
    return ExpertLayout(parameter);
  }

  /// The folder or hub name, if there is one.
  std::string model;
  /// Only random weights have one.
  std::optional<uint64_t> seed;
  /// The folder of the adapter that is loaded over that model, or empty.
  std::string adapter;
  ModelFiles files;
  /// By name, the tensors that are no parameters and that the export keeps,
  /// such as a vision tower's.
  std::map<std::string, StoredTensor> carried;
  /// What the user should know, but that is no error.
  std::vector<std::string> notices;
};

/// The safetensors of a Hugging Face model, checked against the plan, or
/// those of an adapter and its model. A head or an adapter that they lack is
/// drawn from the seed.
std::unique_ptr<WeightSource> openPretrained(const Plan &plan,
                                             const std::string &model,
                                             uint64_t seed,
                                             bool needsGradients);

/// Weights that depend on the seed, and not on the mesh.
std::unique_ptr<WeightSource> makeRandomWeights(const Plan &plan,
                                                uint64_t seed);

/// Tells one model's weights from another's, by the start of every tensor.
std::string sampleWeights(const Plan &plan, const WeightSource &source);

/// The same for their adapters alone.
std::string sampleAdapters(const Plan &plan, const WeightSource &source);

/// Gives this rank its blocks of every parameter. The program load_weights is
/// to run next.
void loadWeights(const Plan &plan, const WeightSource &source,
                 Executor &executor, int rank);

} // namespace sprun

#endif // SPRUN_MODEL_WEIGHTSOURCE_H
