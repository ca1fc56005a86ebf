#include "train/Evaluate.h"

#include "exec/Shards.h"
#include "plan/TrainingContract.h"
#include "train/Feeder.h"
#include "train/RunFolder.h"

namespace sprun {
namespace {

void addScores(Job &job, const Pass &rows, std::vector<RecordScore> &scores) {
  auto addRun = [&](int64_t index, std::span<const float> losses) {
    for (float loss : losses) {
      const Row &row = rows[index / job.shape.rowLength];
      size_t slot = index++ % job.shape.rowLength;
      if (slot >= row.size())
        continue;
      size_t record = row[slot].record;
      scores.resize(std::max(scores.size(), record + 1));
      scores[record].summedLoss += loss;
      scores[record].targets += row[slot].targets;
    }
  };
  gatherToRoot(
      *job.executor().findOutput(programs::evaluate, outputs::slotLosses),
      job.mesh, job.executor(), job.world, addRun);
}

double mean(double sum, int64_t count) {
  return sum / static_cast<double>(std::max<int64_t>(count, 1));
}

std::string formatScores(const std::vector<RecordScore> &scores) {
  std::string text;
  for (auto [summedLoss, targets] : scores)
    text += fmt::format("{{\"loss\": {}, \"labels\": {}}}\n",
                        jsonNumber(mean(summedLoss, targets)), targets);
  return text;
}

Corpus prepare(Job &job) {
  const Options &options = job.options;
  // A job file's `data` is what it trains on.
  std::string_view data =
      !options.commandLine().contains("data") && options.given("eval-data")
          ? "eval-data"
          : "data";
  together(job.world, "the check of the options", [&] {
    options.require(data);
    if (!options.given("scores") || !job.world.isRoot())
      return;
    checkWritable(options.text("scores"), options.require(data).values());
    if (!findNamed(findNamed(job.plan.programs, programs::evaluate)->outputs,
                   outputs::slotLosses))
      throw badInput("--scores needs a graph with the output \"{}\"",
                     outputs::slotLosses);
  });
  return {job, options.require(data), Corpus::Evaluation};
}

} // namespace

std::string Evaluation::fields() const {
  return fmt::format(R"("loss": {}, "records": {}, "tokens": {}, "labels": {})",
                     jsonNumber(loss), counts.records, counts.tokens,
                     counts.targets);
}

Evaluation evaluate(Job &job, WindowSource &source,
                    std::vector<RecordScore> *scores) {
  Loader loader(source);
  auto takeStep = [&] { return Step(loader.next(job.shape.rows), job.shape); };
  Step step = takeStep(), next;
  Feeder feeder(job);
  double sum = 0;
  for (; !step.empty(); step = std::move(next)) {
    next = takeStep();
    feeder.run(programs::evaluate, step, next);
    sum += static_cast<double>(step.totals.targets) *
           job.executor().readScalar(programs::evaluate, outputs::loss);
    if (scores)
      addScores(job, step.passes.front(), *scores);
  }
  if (!std::isfinite(sum))
    throw SharedError(failure(
        "the evaluation's loss is {}. Do the weights hold NaN or infinity?",
        sum));
  return {mean(sum, loader.counts().targets), loader.counts()};
}

void checkEval(Job &job) { prepare(job); }

void runEval(Job &job) {
  bool wantsScores = job.options.given("scores");
  Corpus corpus = prepare(job);
  if (!job.options.commandLine().contains("data") &&
      !job.options.given("eval-data"))
    job.notice(
        "the job file has no eval_data, so this is the loss on its data");
  job.start();
  std::vector<RecordScore> scores;
  Evaluation result =
      evaluate(job, corpus.source(), wantsScores ? &scores : nullptr);
  corpus.reportSkipped();
  if (result.counts.splitRecords || result.counts.truncatedRecords)
    job.notice(result.counts.describe());
  if (wantsScores && job.world.isRoot())
    writeFile(job.options.text("scores"), formatScores(scores));
  job.say("{" + result.fields() + "}");
}

} // namespace sprun
