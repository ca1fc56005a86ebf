#include "train/Course.h"

#include "support/StopRequest.h"
#include "support/Stopwatch.h"
#include "support/Text.h"

#include <cmath>

namespace sprun {

constexpr int64_t unlimited = INT64_MAX;
/// Limits on the packing that is done before the first step.
constexpr int64_t epochsAlwaysCounted = 100, mostRecordsCounted = 20'000'000;

static int64_t roundUpEpochs(const TrainOptions &options) {
  if (*options.epochs == 0 || *options.epochs > INT32_MAX)
    throw SharedError(badInput("{}: must be above 0, and at most {}",
                               options.epochs.origin(),
                               formatCount(INT32_MAX)));
  return std::llround(std::ceil(*options.epochs));
}

Course::Course(const TrainOptions &options, const BatchShape &shape,
               WindowSource &source, World &world, int64_t savedGlobalBatch)
    : shape(shape), source(source), loader(source),
      globalBatch(options.globalBatch.valueOr(
          savedGlobalBatch ? savedGlobalBatch : shape.rows)),
      maxEpochs(options.epochs                        ? roundUpEpochs(options)
                : options.steps && source.canRepeat() ? unlimited
                                                      : 1),
      maxSteps(options.steps.valueOr(unlimited)),
      lastShare(options.epochs
                    ? 1 + *options.epochs - std::ceil(*options.epochs)
                    : 1) {
  if (lastShare < 1 && !source.counts())
    throw SharedError(badInput("{}: a stream's length is not known, so it has "
                               "no fraction of an epoch. Give --steps.",
                               options.epochs.origin()));
  if (maxEpochs > 1 && !source.canRepeat())
    throw SharedError(badInput("{}: a pipe can be read only once. Make a store "
                               "of it with spdata.",
                               options.epochs.origin()));
  together(world, "the counting of the steps",
           [&] { steps = countSteps(options); });
  maxSteps = steps.value_or(maxSteps);
}

/// Each epoch has its own order, and so its own number of rows, which only
/// packing it tells.
std::optional<int64_t> Course::countSteps(const TrainOptions &options) const {
  if (maxEpochs == unlimited || !source.counts())
    return maxSteps == unlimited ? std::nullopt : std::optional(maxSteps);
  // No epoch has fewer steps than one whose rows are all full.
  int64_t columns = source.rules.buildsTrees() ? source.counts()->records
                                               : source.counts()->tokens;
  int64_t fewest =
      std::max<int64_t>(1, columns / shape.rowLength / globalBatch);
  int64_t records = std::max<int64_t>(1, source.counts()->records);
  int64_t countable =
      std::max(epochsAlwaysCounted, mostRecordsCounted / records);
  if (maxEpochs > countable) {
    if (maxSteps != unlimited &&
        (maxSteps - 1) / fewest < maxEpochs - (lastShare < 1))
      return maxSteps;
    if (*options.schedule == choice::Schedule::Constant &&
        *options.warmupRatio == 0 && lastShare == 1)
      return std::nullopt;
    throw badInput("{}: a decay or --warmup-ratio needs the number of steps, "
                   "which is counted for at most {} of this data. Give --steps "
                   "instead, or --schedule constant.",
                   options.epochs.origin(), formatCount(countable, "epoch"));
  }
  int64_t count = 0;
  Stopwatch stopwatch;
  for (int64_t epoch = 0; epoch < maxEpochs && count < maxSteps; ++epoch) {
    // A short count is left to end, and the run then stops in good order.
    if (stopwatch.seconds() > 1 && isStopRequested())
      throw Error(ExitStatus::Stopped, "stopped while counting the steps");
    int64_t whole = (countRows(source, epoch) + globalBatch - 1) / globalBatch;
    double share = epoch + 1 == maxEpochs ? lastShare : 1;
    // The margin keeps a rounding error in the share from adding a step.
    count += std::max<int64_t>(
        whole > 0,
        std::llround(std::ceil(share * static_cast<double>(whole) - 1e-9)));
  }
  return std::min(count, maxSteps);
}

Json Course::describeUncountedLength() const {
  if (steps || !source.counts())
    return nullptr;
  return {{"epochs", maxEpochs}, {"steps", maxSteps}};
}

SharedBatch Course::next() {
  if (taken++ >= maxSteps)
    return nullptr;
  try {
    Batch batch = loader.next(globalBatch);
    hasNewEpoch = batch.rows.empty();
    if (hasNewEpoch && loader.position().epoch + 1 < maxEpochs) {
      loader.startNextEpoch();
      batch = loader.next(globalBatch);
    }
    return deal(std::move(batch), shape);
  } catch (const SharedError &caught) {
    if (caught.status() == ExitStatus::Stopped)
      throw;
    error = caught;
    return nullptr;
  }
}

std::optional<double> Course::epochsDone() const {
  if (!source.counts())
    return std::nullopt;
  LoaderPosition at = loader.position();
  const Window &window = loader.window();
  double records =
      static_cast<double>(at.window) +
      static_cast<double>(window.counts.records * at.row) /
          static_cast<double>(std::max<size_t>(window.rows.size(), 1));
  return static_cast<double>(at.epoch) +
         records / static_cast<double>(source.counts()->records);
}

std::string Course::describe() const {
  const Window &window = loader.window();
  auto rows = static_cast<double>(window.rows.size());
  std::string sharing;
  if (source.rules.buildsTrees())
    sharing = fmt::format("; shared prefixes save {:.1f}% of the tokens",
                          100 * static_cast<double>(window.counts.savedTokens) /
                              static_cast<double>(window.counts.tokens));
  return fmt::format(
      "{} of {}, {:.1f}% full, with about {:.1f} records in each step{}",
      steps             ? formatCount(*steps, "step")
      : source.counts() ? formatCount(maxEpochs, "epoch") + ", in steps"
                        : "steps until the stream ends,",
      formatCount(globalBatch, "row"),
      100 * static_cast<double>(window.counts.computedTokens()) / rows /
          static_cast<double>(shape.rowLength),
      static_cast<double>(window.counts.records) *
          std::min(1.0, static_cast<double>(globalBatch) / rows),
      sharing);
}

} // namespace sprun
