// A plan on a device, with weights. Every command that computes is a client of
// this class. It reads no options and prints nothing.
//
//   Engine engine(plan, world, *weights);
//   engine.forwardBackward(deal(loader.next(rows), engine.shape));
//   StepResult result = engine.update({.learningRate = 1e-5});
//   engine.exportModel("tuned");

#ifndef SPRUN_ENGINE_ENGINE_H
#define SPRUN_ENGINE_ENGINE_H

#include "checkpoint/CheckpointReader.h"
#include "checkpoint/CheckpointWriter.h"
#include "engine/ExpertLoad.h"
#include "engine/Export.h"
#include "engine/Feeder.h"
#include "engine/Metrics.h"
#include "engine/UpdateSettings.h"

#include <cmath>

namespace sprun {

struct EngineSettings {
  /// An engine that only evaluates leaves most of the arena untouched.
  bool trains = true;
  /// By default, the rank's share of the host's cores.
  std::optional<int64_t> threads;
  /// For a GPU plan, as in BackendOptions.
  bool usesCopyEngines = false;
  LossSettings loss;
  /// Whether the scores of `forward` include each target's log-probability.
  /// That needs `shape.canScoreTokens`.
  bool scoresTokens = false;
  /// For a plan with a frozen copy of its weights: what to fill that with, in
  /// place of the engine's first weights. Only the constructor reads it.
  const WeightSource *reference = nullptr;
  /// Called on every rank.
  Notify notify = [](std::string_view) {};
  /// If set, the ranks poll this several times a second during forward and
  /// backward passes. Once it is true on any, all throw a SharedError with the
  /// status Stopped, and the unfinished step is dropped.
  std::function<bool()> isStopRequested;
};

struct StepResult {
  /// Counted from 1, with skipped steps.
  int64_t step;
  DataCounts totals;
  Metrics metrics;
  /// Before clipping.
  double gradNorm;
  /// This rank's floating-point operations.
  double operations;
  std::optional<ExpertLoad> expertLoad = std::nullopt;

  double loss() const { return metrics.loss().mean(); }
  /// The plan's update writes nothing in this case. All ranks agree, since they
  /// have both numbers to the bit.
  bool isSkipped() const {
    return !std::isfinite(loss()) || !std::isfinite(gradNorm);
  }
};

/// All ranks make every call together, with the same batches. Where a call
/// takes a `next` batch, that is only a hint to build its inputs early. A
/// dataset must outlive the engine that is given its rows.
class Engine {
public:
  /// Takes the device, and loads the weights. The plan, the world and the
  /// weights must outlive this.
  Engine(const Plan &plan, World &world, const WeightSource &weights,
         EngineSettings settings = {});

  /// Computes the metrics, without dropout, and changes no weight or gradient.
  /// If `scores` is given, the root adds to the entry of each sequence's
  /// `record`.
  Metrics forward(const SharedBatch &batch, const SharedBatch &next = nullptr,
                  std::vector<RecordScore> *scores = nullptr);

  /// Accumulates the gradients of a batch that is a whole step.
  void forwardBackward(const SharedBatch &batch,
                       const SharedBatch &next = nullptr);
  /// The same for one of any number of parts of a step. The loss is the mean
  /// over all of them.
  void accumulate(const SharedBatch &part);
  /// Whether there are gradients that no update has used.
  bool isInStep() const { return openStep.has_value(); }
  /// Ends the step with one optimizer update.
  StepResult update(const UpdateSettings &optimizer);

  /// These two give the unclipped gradients, and must directly follow `update`.
  void readGradient(const Parameter &parameter, const RunSink &sink);
  void exportGradients(const Path &file);

  void exportModel(const Path &folder, const ExportSettings &how = {});

  /// Starts to write a checkpoint of the last whole step. `runSettings` go into
  /// its manifest.
  void save(const SaveSettings &where,
            const Json &runSettings = Json::object());
  /// Waits until the latest checkpoint is whole on the disk.
  void finishSaving() { writer.finish(); }
  /// Takes weights, optimizer state and counts from a checkpoint of any mesh.
  void restore(const Checkpoint &checkpoint);

  int64_t stepsDone() const { return steps; }
  const Tally &tally() const { return gathered; }
  /// For profiles, traces and the device's description.
  Executor &executor() { return *device; }

  const Plan &plan;
  World &world;
  const BatchShape shape;

private:
  /// A step before its update.
  struct OpenStep {
    /// Whether it was given as one batch.
    bool isWhole;
    /// What each term of the loss has been weighted by so far.
    float weight;
    DataCounts totals;
    double operations = 0;
    std::set<int32_t> answerEndings;
  };

  void load(const WeightSource &source);
  Feeder makeFeeder(std::string_view program);
  int64_t countTerms(const DataCounts &totals) const;
  WeightedBatch weigh(const SharedBatch &batch) const;
  void addToStep(const SharedBatch &batch, const SharedBatch &next,
                 bool isWhole);
  void finishParts(const OpenStep &step);
  const Shard &findGradient(const Parameter &parameter) const;
  void gatherScores(const MicroBatch &rows, std::vector<RecordScore> &scores);

  const WeightSource &weights;
  EngineSettings settings;
  Mesh mesh;
  std::unique_ptr<Executor> device;
  Feeder training, evaluation;
  CheckpointWriter writer;
  std::optional<OpenStep> openStep;
  int64_t steps = 0;
  Tally gathered;
  /// As in a checkpoint's manifest.
  std::string referenceRecord;
  /// An update may leave the gathering of its weights to the next micro-batch.
  bool areWeightsStale = false;
  /// The next program overwrites an update's outputs.
  bool hasGradients = false;
};

} // namespace sprun

#endif // SPRUN_ENGINE_ENGINE_H
