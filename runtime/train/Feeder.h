// Gets passes to the device, building each while the one before it runs.

#ifndef SPRUN_TRAIN_FEEDER_H
#define SPRUN_TRAIN_FEEDER_H

#include "data/Loader.h"
#include "data/Passes.h"
#include "plan/TrainingContract.h"
#include "train/Job.h"

#include <future>
#include <set>

namespace sprun {

/// A global batch, dealt to the ranks.
struct Step {
  Step() = default;
  Step(Batch batch, const BatchShape &shape);

  bool empty() const { return passes.empty(); }
  /// The tokens that its answers end with.
  std::set<int32_t> answerEndings() const;

  DataCounts totals;
  std::vector<Pass> passes;
  std::vector<std::shared_ptr<const void>> owners;
};

class Feeder {
public:
  explicit Feeder(Job &job)
      : job(job), builder(job.plan, job.world.rank(),
                          static_cast<float>(job.options.real("beta"))) {}

  /// Runs `program` on each pass of `step`. Unless it is empty, `next` must be
  /// the step of the next call. Both must outlive this.
  /// Returns false, and is of no more use, if `mustStop` holds before a pass.
  bool run(std::string_view program, const Step &step, const Step &next,
           const std::function<bool()> &mustStop = {});
  /// Copies the next step's first pass to the device, beside what has been
  /// queued since `run`. No other batch may run before that step.
  void sendAhead();

private:
  void startBuilding(const Step &step, size_t pass);

  Job &job;
  BatchBuilder builder;
  /// How many targets the pass that is being built has.
  std::future<int64_t> building;
  /// The same, for a pass that is on the device and has not run.
  std::optional<int64_t> sent;
};

/// Ends a step whose passes have been queued.
void queueUpdate(Job &job, const OptimizerSettings &settings);

} // namespace sprun

#endif // SPRUN_TRAIN_FEEDER_H
