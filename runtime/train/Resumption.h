// Where a run starts, when it saves, and when it stops early.

#ifndef SPRUN_TRAIN_RESUMPTION_H
#define SPRUN_TRAIN_RESUMPTION_H

#include "checkpoint/CheckpointReader.h"
#include "checkpoint/CheckpointWriter.h"
#include "support/Stopwatch.h"
#include "train/RunSettings.h"

namespace sprun {

/// The free disk that the checkpoints and the export still need.
int64_t findDiskNeed(const Job &job, int64_t exportBytes);

/// The rows in each step of the run that is being resumed, or else 0.
int64_t findSavedGlobalBatch(const Job &job);

/// All ranks make every call together.
class Resumption {
public:
  /// Refuses a resume that would change the run.
  Resumption(Job &job, const Corpus &corpus, Course &course);

  /// Whether the run has reached its end and exported its model before.
  bool isFinished() const { return hasFinished; }

  /// Finds the checkpoint, and takes the course past its steps.
  void catchUp();
  /// Takes the run's folder, and gives the device the checkpoint's state.
  void start();

  int64_t stepsDone() const { return lastStep; }
  /// It is saved with each checkpoint, and restored.
  Tally &tally() { return gathered; }
  /// Counts the step as whole.
  void afterStep(const Step &step, bool isSkipped);
  void saveIfDue();
  /// Returns once the last whole step is in a committed checkpoint.
  void stop();

  /// A run with checkpoints ends with one, so that it can be made longer.
  void beforeEnd();
  /// Whether the folder may have the files of an earlier export.
  bool replacesModel() const { return replaces; }
  void afterExport() const;

private:
  bool isSaveDue();
  /// Saves the last whole step, unless that has been done.
  void saveNow();
  void writeRecord(int64_t exportedStep, bool isFinished) const;

  Job &job;
  Course &course;
  Path out, folder;
  Json settings;
  bool hasFinished = false, isLocked = false, replaces = false;
  /// The step of the model that the folder had at the start, or 0.
  int64_t earlierExport = 0;
  std::optional<Checkpoint> checkpoint;
  std::optional<CheckpointWriter> writer;
  int64_t lastStep = 0, savedStep = 0;
  Tally gathered;
  std::string lastRows;
  Stopwatch sinceSave;
};

} // namespace sprun

#endif // SPRUN_TRAIN_RESUMPTION_H
