#include "train/Course.h"

#include "support/Text.h"

namespace sprun {

constexpr int64_t unlimited = INT64_MAX;

static int64_t integerOr(const Options &options, std::string_view name,
                         int64_t fallback) {
  return options.given(name) ? options.integer(name) : fallback;
}

Course::Course(const Job &job, WindowSource &source, int64_t savedGlobalBatch)
    : job(job), source(source), loader(source),
      globalBatch(
          integerOr(job.options, "global-batch",
                    savedGlobalBatch ? savedGlobalBatch : job.shape.rows)),
      maxEpochs(integerOr(
          job.options, "epochs",
          job.options.given("steps") && source.canRepeat() ? unlimited : 1)),
      maxSteps(integerOr(job.options, "steps", unlimited)),
      steps(countSteps()) {
  if (maxEpochs > 1 && !source.canRepeat())
    throw SharedError(badInput("{}: a pipe can be read only once. Make a store "
                               "of it with spdata.",
                               job.options.require("epochs").origin));
}

std::optional<int64_t> Course::countSteps() const {
  if (maxEpochs == unlimited || !source.counts())
    return maxSteps == unlimited ? std::nullopt : std::optional(maxSteps);
  int64_t count = 0;
  for (int64_t epoch = 0; epoch < maxEpochs && count < maxSteps; ++epoch)
    count += (countRows(source, epoch) + globalBatch - 1) / globalBatch;
  return std::min(count, maxSteps);
}

Step Course::next() {
  if (taken++ >= maxSteps)
    return {};
  try {
    Batch batch = loader.next(globalBatch);
    if (batch.rows.empty() && loader.position().epoch + 1 < maxEpochs) {
      loader.startNextEpoch();
      batch = loader.next(globalBatch);
    }
    return {std::move(batch), job.shape};
  } catch (const SharedError &caught) {
    if (caught.status() == ExitStatus::Stopped)
      throw;
    error = caught;
    return {};
  }
}

std::string Course::describe() const {
  const Window &window = loader.window();
  auto rows = static_cast<double>(window.rows.size());
  return fmt::format(
      "{} of {}, {:.1f}% full, with about {:.1f} records in each step",
      steps ? formatCount(*steps, "step") : "steps until the stream ends,",
      formatCount(globalBatch, "row"),
      100 * static_cast<double>(window.counts.tokens) / rows /
          static_cast<double>(job.shape.rowLength),
      static_cast<double>(window.counts.records) *
          std::min(1.0, static_cast<double>(globalBatch) / rows));
}

} // namespace sprun
