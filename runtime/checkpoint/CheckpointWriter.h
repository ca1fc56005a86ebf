// Each rank hands its own state to the file system, and trains on while that is
// synced. The root then commits the checkpoint with one rename.

#ifndef SPRUN_CHECKPOINT_CHECKPOINTWRITER_H
#define SPRUN_CHECKPOINT_CHECKPOINTWRITER_H

#include "checkpoint/Manifest.h"
#include "model/WeightSource.h"

#include <atomic>
#include <future>

namespace sprun {

int64_t getCheckpointBytes(const Plan &plan);
/// What `rewindCheckpoints` will free.
int64_t getHalfWrittenBytes(const Path &folder);

/// Clears `folder` for a run that goes on from `step`. Half-written checkpoints
/// are deleted, and at step 0 all are. Otherwise a later one must be damaged,
/// or the run would have resumed from it, so it is renamed and kept.
void rewindCheckpoints(const Path &folder, int64_t step);

struct SaveSettings {
  /// Holds a folder for each checkpoint.
  Path folder;
  /// How many of the newest stay.
  int64_t keep = 2;
  /// Files that must be on the disk before the checkpoint counts.
  std::vector<Path> logs;
  /// The checkpoint of this step stays too.
  int64_t sparedStep = 0;
};

/// All ranks make every call together.
class CheckpointWriter {
public:
  CheckpointWriter(const Plan &plan, const WeightSource &source,
                   Executor &executor, World &world)
      : plan(plan), source(source), mesh(plan), executor(executor),
        world(world) {}
  ~CheckpointWriter() { isAbandoned = true; }

  /// `manifest` has the step, the settings and the tally.
  void save(Manifest manifest, SaveSettings where);
  /// Waits until the last one is committed.
  void finish();

private:
  void commit(const Manifest &manifest, const Path &partial,
              const SaveSettings &where) const;

  const Plan &plan;
  const WeightSource &source;
  Mesh mesh;
  Executor &executor;
  World &world;
  std::atomic<bool> isAbandoned = false;
  /// Last, so that they end before what they use.
  std::future<void> syncing;
  std::future<void> committing;
};

} // namespace sprun

#endif // SPRUN_CHECKPOINT_CHECKPOINTWRITER_H
