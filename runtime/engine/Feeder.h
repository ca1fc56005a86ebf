// Runs one program on micro-batches. A second thread builds the inputs of each
// while the one before it runs.

#ifndef SPRUN_ENGINE_FEEDER_H
#define SPRUN_ENGINE_FEEDER_H

#include "data/MicroBatches.h"
#include "engine/OperationCounter.h"
#include "exec/Executor.h"

#include <future>

namespace sprun {

struct WeightedBatch {
  SharedBatch batch;
  /// That of each term of the loss.
  float weight = 0;

  bool operator==(const WeightedBatch &) const = default;
};

class Feeder {
public:
  using Pause = std::function<void(const Instruction &)>;
  using AfterEach =
      std::function<void(const MicroBatch &, std::span<const TargetRun>)>;

  /// `pause` is as for `Executor::run`.
  Feeder(const Plan &plan, Executor &executor, std::string_view program,
         int rank, const LossSettings &loss, Pause pause)
      : executor(executor), program(program), pause(std::move(pause)),
        builder(plan, rank, loss), counter(plan, program) {}

  /// Queues the program for each micro-batch of `now`, calls `afterEach` with
  /// its rows and targets, and returns this rank's floating-point operations.
  /// `place` says whether `now` starts and ends a step. It then starts to build
  /// `next`, which saves time if that is the next call's batch.
  double run(const WeightedBatch &now, const WeightedBatch &next,
             MicroBatchPlace place = {}, const AfterEach &afterEach = {});

  /// Copies the first micro-batch of `next` to the device, while the work that
  /// was queued since `run` goes on.
  void sendAhead();
  /// Call this when another feeder overwrites the device's inputs.
  void forgetSent() { sent.reset(); }

private:
  struct Built {
    BatchFill fill;
    double operations;
    std::vector<TargetRun> targets;
  };

  void startBuilding(const WeightedBatch &source, size_t index);

  Executor &executor;
  std::string_view program;
  Pause pause;
  BatchBuilder builder;
  OperationCounter counter;
  /// The batch whose first micro-batch is in `building` or `sent`.
  WeightedBatch expected;
  std::future<Built> building;
  /// A micro-batch that is on the device and has not run.
  std::optional<Built> sent;
};

} // namespace sprun

#endif // SPRUN_ENGINE_FEEDER_H
