// Writes whole tensors from the ranks' blocks. All ranks call these together.

#ifndef SPRUN_TRAIN_EXPORT_H
#define SPRUN_TRAIN_EXPORT_H

#include "train/Job.h"

#include <set>

namespace sprun {

/// The size of the weights that `exportModel` writes.
int64_t getExportBytes(const Job &job);

/// Makes `folder` one that transformers loads.
/// `answerEndings` are the tokens that the run's answers end with.
void exportModel(Job &job, const Path &folder,
                 const std::set<int32_t> &answerEndings);

/// The gradients of the update that has just run, in f32.
void exportGradients(Job &job, const Path &file);

} // namespace sprun

#endif // SPRUN_TRAIN_EXPORT_H
