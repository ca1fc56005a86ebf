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

/// Only the root writes, so the ranks need no file system in common, and only
/// it gets the file, to commit. All ranks call this together.
std::unique_ptr<SafetensorsWriter>
writeTensors(const Job &job, const Path &path,
             const std::vector<FileTensor> &tensors, const RunSource &source);

/// The trained weights as the devices have them now.
RunSource weightsOnDevices(Job &job);
/// Adds the frozen weights to `trained`, with any adapters added in.
RunSource withFrozenWeights(const Job &job, const RunSource &trained);

/// Shows all of a parameter a few MiB at a time, as `read` fills them.
void showInPieces(const Parameter &parameter,
                  const std::function<void(int64_t, std::span<float>)> &read,
                  const RunSink &sink);

} // namespace sprun

#endif // SPRUN_TRAIN_TENSORFILE_H
