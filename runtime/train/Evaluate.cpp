#include "train/Evaluate.h"

#include "exec/Shards.h"
#include "plan/TrainingContract.h"
#include "train/Feeder.h"
#include "train/RunFolder.h"

namespace sprun {
namespace {

std::string_view slotOutput(const Job &job) {
  return ranksAnswers(job.shape.objective) ? outputs::rewards
                                           : outputs::slotLosses;
}

void addScores(Job &job, const Pass &rows, std::vector<RecordScore> &scores) {
  std::vector<float> slots(
      job.world.isRoot() ? rows.size() * job.shape.rowLength : 0);
  gatherToRoot(*job.executor().findOutput(programs::evaluate, slotOutput(job)),
               job.mesh, job.executor(), job.world,
               [&](int64_t start, std::span<const float> values) {
                 std::ranges::copy(values, &slots[start]);
               });
  for (size_t row = 0; job.world.isRoot() && row < rows.size(); ++row) {
    const float *next = &slots[row * job.shape.rowLength];
    for (const Sequence &sequence : rows[row]) {
      scores.resize(std::max<size_t>(scores.size(), sequence.record + 1));
      RecordScore &score = scores[sequence.record];
      score.targets += sequence.targets;
      score.rewards.assign(next, next + sequence.answers.size());
      next += sequence.answers.size();
      if (sequence.answers.empty())
        score.summedLoss += *next++;
    }
  }
}

double mean(double sum, int64_t count) {
  return sum / static_cast<double>(std::max<int64_t>(count, 1));
}

std::string formatRewards(std::span<const float> rewards) {
  double loss = 0;
  int64_t pairs = 0;
  std::string list;
  for (size_t better = 0; better < rewards.size(); ++better) {
    list += (better ? ", " : "") + jsonNumber(rewards[better]);
    for (float worse : rewards.subspan(better + 1)) {
      double lead = rewards[better] - worse;
      loss += std::log1p(std::exp(-std::abs(lead))) - std::min(lead, 0.0);
      ++pairs;
    }
  }
  return fmt::format(R"({{"loss": {}, "rewards": [{}]}})",
                     jsonNumber(mean(loss, pairs)), list);
}

std::string formatScores(const std::vector<RecordScore> &scores) {
  std::string text;
  for (const auto &[summedLoss, targets, rewards] : scores) {
    text += rewards.empty()
                ? fmt::format(R"({{"loss": {}, "labels": {}}})",
                              jsonNumber(mean(summedLoss, targets)), targets)
                : formatRewards(rewards);
    text += '\n';
  }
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
                   slotOutput(job)))
      throw badInput("--scores needs a graph with the output \"{}\"",
                     slotOutput(job));
  });
  return {job, options.require(data), Corpus::Evaluation};
}

} // namespace

std::string Evaluation::fields() const {
  return fmt::format(
      R"("loss": {}, "records": {}, "tokens": {}, "labels": {}{})",
      jsonNumber(loss), counts.records, counts.tokens, counts.targets,
      ranking.fields());
}

Evaluation evaluate(Job &job, WindowSource &source,
                    std::vector<RecordScore> *scores) {
  Loader loader(source);
  auto takeStep = [&] { return Step(loader.next(job.shape.rows), job.shape); };
  Step step = takeStep(), next;
  Feeder feeder(job, programs::evaluate);
  double sum = 0;
  PairMetrics ranking;
  std::set<int32_t> endings;
  for (; !step.empty(); step = std::move(next)) {
    next = takeStep();
    job.checkLongest(loader.counts());
    feeder.run(step, next);
    sum += static_cast<double>(step.totals.terms()) *
           job.executor().readScalar(programs::evaluate, outputs::loss);
    ranking.add(job.executor(), programs::evaluate, step.totals.pairs);
    endings.merge(step.answerEndings());
    if (scores)
      addScores(job, step.passes.front(), *scores);
  }
  if (!std::isfinite(sum))
    throw SharedError(failure(
        "the evaluation's loss is {}. Do the weights hold NaN or infinity?",
        sum));
  return {mean(sum, loader.counts().terms()), loader.counts(), ranking,
          endings};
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
  togetherPatiently(job.world, "the writing of the scores", [&] {
    if (wantsScores && job.world.isRoot())
      writeFile(job.options.text("scores"), formatScores(scores));
  });
  job.say("{" + result.fields() + "}");
}

} // namespace sprun
