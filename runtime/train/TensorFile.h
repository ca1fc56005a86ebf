// Writes whole tensors from the ranks' blocks.

#ifndef SPRUN_TRAIN_TENSORFILE_H
#define SPRUN_TRAIN_TENSORFILE_H

#include "plan/StoredTensors.h"
#include "train/Job.h"

namespace sprun {

struct FileTensor {
  TensorSpec spec;
  Parts parts;
};

/// Takes a run of a parameter's values, and the row-major index of the first.
using RunSink = std::function<void(int64_t, std::span<const float>)>;
/// Shows the root all of a parameter.
using RunSource = std::function<void(const Parameter &, const RunSink &)>;

/// Only the root writes, so the ranks need no file system in common. All ranks
/// call this together.
void writeTensors(Job &job, const Path &path,
                  const std::vector<FileTensor> &tensors,
                  const RunSource &source);

/// The source of the weights as they are now, with any adapters added in.
RunSource currentWeights(Job &job);

} // namespace sprun

#endif // SPRUN_TRAIN_TENSORFILE_H
