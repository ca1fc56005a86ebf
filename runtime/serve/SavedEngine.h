// The checkpoints that a served engine resumes from and saves.

#ifndef SPRUN_SERVE_SAVEDENGINE_H
#define SPRUN_SERVE_SAVEDENGINE_H

#include "engine/Engine.h"
#include "options/CommandOptions.h"

namespace sprun {

/// All ranks make every call together.
class SavedEngine {
public:
  /// Finds the checkpoint that --checkpoint names, if it was given.
  SavedEngine(const ServeOptions &options, World &world);

  /// As in SavedRun.
  bool hasBaseAsReference() const;
  /// Refuses a checkpoint of another model, seed or reference model.
  void describe(const Plan &plan, const WeightSource &weights,
                const std::string &referenceFingerprint);
  void restore(Engine &engine);

  /// Returns once `run` has a whole checkpoint of the engine's last step.
  void save(Engine &engine, const Path &run);

private:
  /// What this engine last saw of a folder that it has resumed from or saved
  /// to.
  struct Visit {
    /// The step of the checkpoint that it read or wrote, and of the newest.
    int64_t own, newest;
  };

  void findToResume(const Path &given);
  /// Returns false if the folder has that step of this engine already.
  bool prepareFolder(const Path &run, int64_t step) const;

  const ServeOptions &options;
  World &world;
  std::optional<Checkpoint> checkpoint;
  Json settings;
  /// On the root, by the canonical path of the checkpoints' folder.
  std::map<Path, Visit> visits;
};

} // namespace sprun

#endif // SPRUN_SERVE_SAVEDENGINE_H
