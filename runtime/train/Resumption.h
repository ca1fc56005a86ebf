// Where a run starts, when it saves a checkpoint, and what run.json records.

#ifndef SPRUN_TRAIN_RESUMPTION_H
#define SPRUN_TRAIN_RESUMPTION_H

#include "engine/Engine.h"
#include "options/CommandOptions.h"
#include "train/Course.h"
#include "train/FolderLock.h"
#include "train/log/Console.h"

namespace sprun {

/// The free disk that the checkpoints and the export still need.
int64_t findDiskNeed(const TrainOptions &options, const Plan &plan,
                     int64_t exportBytes);

/// What a resumed run takes over from its record. All is 0 for a new run.
struct SavedRun {
  int64_t globalBatch = 0;
  /// Its reference model, if it has one, is its first weights without any
  /// adapter.
  bool hasBaseAsReference = false;
  /// It decides the order of the data, so a resumed run keeps it.
  std::optional<bool> sharesPrefixes;
};

SavedRun findSavedRun(const TrainOptions &options, World &world);

/// All ranks make every call together.
class Resumption {
public:
  /// Refuses a resume that would change the run. Only the root calls
  /// `describe`, which gives the run's settings.
  Resumption(const TrainOptions &options, World &world, Course &course,
             const std::function<Json()> &describe);

  /// Locks the run's folder, and checks it again. A dry run skips this.
  void takeFolder();
  /// Whether the run has reached its end and exported its model before.
  bool isFinished() const { return hasFinished; }

  /// What run.json says of the run for people: it decides nothing.
  void setDescription(Json description) { about = std::move(description); }

  /// Finds the checkpoint, and takes the course past its steps.
  void catchUp(const Plan &plan);
  /// Restores the checkpoint, and clears the folder of later steps.
  void start(Engine &engine);

  /// Notes the batch of the step that has just ended. A checkpoint records its
  /// hash, to show that a resumed run has reached the same place in the data.
  void afterStep(const DealtBatch &batch);
  void saveIfDue(Engine &engine, bool endsEpoch);
  /// From now on, the checkpoint of this step is kept. If it is the last whole
  /// step, it is saved.
  void keepBest(Engine &engine, int64_t step);
  /// Gives the engine that checkpoint's weights.
  void restoreBest(Engine &engine);
  /// Returns once the last whole step is in a committed checkpoint.
  void stop(Engine &engine);
  /// A run with checkpoints ends with one, so that it can be made longer.
  void beforeEnd(Engine &engine);
  /// Whether the folder may have the files of an earlier export.
  bool replacesModel() const { return replaces; }
  void afterExport(int64_t stepsDone, bool hasStoppedEarly) const;

private:
  void readEarlierRun();
  bool isSaveDue(int64_t stepsDone, bool endsEpoch);
  /// Saves the last whole step, unless that has been done.
  void saveNow(Engine &engine);
  void writeRecord(int64_t exportedStep, bool isFinished) const;

  const TrainOptions &options;
  World &world;
  Console console;
  Course &course;
  Path out, folder;
  /// Only the root has one.
  std::optional<FolderLock> lock;
  Json settings, about;
  bool hasFinished = false, replaces = false;
  /// The step of the model that the folder had at the start, or 0.
  int64_t earlierExport = 0;
  std::optional<Checkpoint> checkpoint;
  int64_t savedStep = 0, bestStep = 0;
  std::string lastRows;
  Stopwatch sinceSave;
};

} // namespace sprun

#endif // SPRUN_TRAIN_RESUMPTION_H
