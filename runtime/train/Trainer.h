// The training loop. It knows no task: the plan declares what it logs.

#ifndef SPRUN_TRAIN_TRAINER_H
#define SPRUN_TRAIN_TRAINER_H

#include "train/BestStep.h"
#include "train/Corpus.h"
#include "train/LengthWarning.h"
#include "train/ReferenceChoice.h"
#include "train/Resumption.h"
#include "train/Schedule.h"
#include "train/log/RunLog.h"

namespace sprun {

/// All ranks make every call together.
class Trainer {
public:
  /// Opens the weights and the data, and refuses bad input. It takes no device
  /// and writes nothing. The arguments must outlive this.
  Trainer(const TrainOptions &options, const Plan &plan, World &world,
          JobFile jobFile = {});

  ExitStatus run();

private:
  ReferenceChoice openReference() const;
  void describe();
  bool replacesReference() const;
  bool warnOfMistakes() const;
  void startEngine();
  void startRun();
  std::optional<ExitStatus> takeStepsUntilStopped();
  bool takeSteps();
  StepReport takeStep(const SharedBatch &batch, const SharedBatch &next,
                      const Stopwatch &stopwatch);
  /// `pace` is in seconds a step.
  void logStep(const StepReport &report, double pace);
  void noteSkip(const StepResult &result);
  void finish();
  void exportModel();
  [[noreturn]] void giveUp(std::string_view reason);

  bool isStopDue(int64_t stepsDone) const;
  bool isEvaluationDue(int64_t step, bool isLast) const;
  void makeUpForEvaluation(bool isLast);
  void evaluateNow();
  void updateBest();
  bool hasLostPatience() const;

  const TrainOptions &options;
  const Plan &plan;
  World &world;
  JobFile jobFile;
  Console console;
  LengthWarning length;
  std::unique_ptr<WeightSource> weights;
  SavedRun saved;
  ReferenceChoice reference;
  Corpus corpus;
  Course course;
  Resumption resumption;
  std::optional<Corpus> evalCorpus;
  std::optional<Schedule> schedule;
  std::optional<RunLog> log;
  BestStep best;
  /// Last, since its threads read the data and the weights.
  std::optional<Engine> engine;
};

} // namespace sprun

#endif // SPRUN_TRAIN_TRAINER_H
