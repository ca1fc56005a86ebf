// What a run leaves behind. All ranks call the functions that write together.

#ifndef SPRUN_TRAIN_EXPORT_H
#define SPRUN_TRAIN_EXPORT_H

#include "train/TensorFile.h"

#include <set>

namespace sprun {

/// The size of the weights that `exportModel` writes.
int64_t getExportBytes(const Job &job);

/// Refuses, before any training, an export that cannot be made.
void checkExport(const Job &job, const Path &folder);

/// Makes `folder` one that transformers loads, or under LoRA one that PEFT
/// does. `answerEndings` are the tokens that the run's answers end with.
void exportModel(const Job &job, const Path &folder, const RunSource &trained,
                 const std::set<int32_t> &answerEndings, bool replacesModel);

/// The gradients of the update that has just run, in f32.
void exportGradients(Job &job, const Path &file);

} // namespace sprun

#endif // SPRUN_TRAIN_EXPORT_H
