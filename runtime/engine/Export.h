// Writes a trained model as a folder that transformers or PEFT loads.

#ifndef SPRUN_ENGINE_EXPORT_H
#define SPRUN_ENGINE_EXPORT_H

#include "engine/TensorFile.h"
#include "model/WeightFiles.h"
#include "support/Notify.h"

#include <set>

namespace sprun {

struct ExportSettings {
  /// Under LoRA, write the whole model with its adapters added in.
  bool mergesAdapters = false;
  /// Remove the files of a model that the folder already holds.
  bool replacesModel = false;
  /// A larger model is written as shards with an index.
  int64_t maxShardBytes = 5'000'000'000;
};

/// What training has learnt of its data and its loss, which the export records.
struct TrainingFacts {
  /// The tokens that the answers end with.
  std::set<int32_t> answerEndings;
  /// As in a checkpoint's manifest.
  std::string reference;
};

/// Needs no device, so it also serves to export a checkpoint.
class Exporter {
public:
  /// `weights` are those that training started from.
  Exporter(const Plan &plan, const WeightSource &weights,
           const ExportSettings &settings, Notify notify);

  /// The size of the weights that `write` writes.
  int64_t countBytes() const;
  /// Whether it takes some tensors from the first weights' files.
  bool readsFirstWeights() const;
  /// Refuses a folder that the export cannot go to. Call it before training.
  void check(const Path &folder) const;

  /// All ranks call this together.
  void write(World &world, const Path &folder, const StretchSource &trained,
             const TrainingFacts &facts) const;

private:
  TensorList listTensors() const;
  ModelFiles prepareFiles(const TrainingFacts &facts) const;
  void checkKeepsBase(const Path &folder) const;
  void publish(const Path &folder, std::span<const WeightFile> shards,
               const ModelFiles &files) const;

  const Plan &plan;
  const WeightSource &weights;
  ExportSettings settings;
  bool writesAdapter;
  Notify notify;
};

/// Writes f32 tensors under the names of transformers' named_parameters(). All
/// ranks call this together.
void writeGradients(const Plan &plan, World &world, const Path &file,
                    const StretchSource &gradients);

} // namespace sprun

#endif // SPRUN_ENGINE_EXPORT_H
