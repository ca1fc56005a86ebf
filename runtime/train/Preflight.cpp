#include "train/Preflight.h"

#include "train/ExportCheck.h"
#include "train/RunFolder.h"

namespace sprun {

static void checkSteps(const TrainOptions &options, const Plan &plan,
                       int64_t savedGlobalBatch) {
  int64_t rows = BatchShape(plan).rows;
  if (options.globalBatch && *options.globalBatch != savedGlobalBatch &&
      *options.globalBatch % rows != 0)
    throw badInput("{}: {} is not a multiple of {}, the plan's dp times its "
                   "micro-batch",
                   options.globalBatch.origin(), *options.globalBatch, rows);
  if (options.evalEvery && !options.evalData)
    throw badInput("{} needs --eval-data", options.evalEvery.origin());
  if ((*options.keepBest || options.patience) && !options.evalEvery)
    throw badInput("{} needs --eval-data and --eval-every",
                   options.patience ? options.patience.origin()
                                    : options.keepBest.origin());
}

static void checkOutputFiles(const TrainOptions &options, const Plan &plan,
                             const WeightSource &weights,
                             const Notify &notify) {
  const Path &out = *options.out;
  int64_t exportBytes = checkExport(options, plan, weights, notify);
  checkRunFolder(out, findDiskNeed(options, plan, exportBytes),
                 *options.overwrite, *options.resume);
  for (const auto *option : {&options.saveGrads, &options.trace}) {
    if (!option->given())
      continue;
    // The run makes its own folder, so a file in that is fine.
    Path file = weakly_canonical(absolute(**option));
    if (exists(out) ||
        file.parent_path() / "" != weakly_canonical(absolute(out)) / "")
      checkWritable(file, *options.data);
  }
}

SavedRun checkBeforeTraining(const TrainOptions &options, const Plan &plan,
                             const WeightSource &weights, World &world) {
  constexpr std::string_view checking = "the check of the options";
  together(world, checking, [&] {
    // These throw for an option that was not given.
    options.data.text();
    options.out.text();
  });
  SavedRun saved = findSavedRun(options, world);
  together(world, checking, [&] {
    checkSteps(options, plan, saved.globalBatch);
    if (world.isRoot())
      checkOutputFiles(options, plan, weights, Console(world).notifier());
  });
  return saved;
}

} // namespace sprun
