#include "train/Evaluate.h"

#include "exec/Shards.h"
#include "plan/TrainingContract.h"
#include "train/RunFolder.h"

namespace sprun {
namespace {

void addRecordLosses(Job &job, std::span<const Row> rows,
                     std::vector<double> &recordLosses) {
  const Shard &slots =
      *job.executor().findOutput(programs::evaluate, outputs::slotLosses);
  gatherToRoot(slots, job.mesh, job.executor(), job.world,
               [&](int64_t index, std::span<const float> losses) {
                 for (float loss : losses) {
                   size_t row = index / job.shape.rowLength;
                   size_t slot = index++ % job.shape.rowLength;
                   if (row < rows.size() && slot < rows[row].size())
                     recordLosses[rows[row][slot]->record] += loss;
                 }
               });
}

std::string formatScores(const Corpus &corpus,
                         const std::vector<double> &recordLosses) {
  std::vector<int64_t> targets(recordLosses.size());
  for (const Sequence &sequence : corpus.sequences.all)
    targets[sequence.record] += sequence.targets;
  std::string text;
  for (size_t record = 0; record < targets.size(); ++record)
    text += fmt::format(
        "{{\"loss\": {}, \"labels\": {}}}\n",
        jsonNumber(recordLosses[record] /
                   static_cast<double>(std::max<int64_t>(targets[record], 1))),
        targets[record]);
  return text;
}

/// A job file's `data` is what it trains on.
std::string getDataPath(const Options &options) {
  if (!options.commandLine().contains("data") && options.given("eval-data"))
    return options.text("eval-data");
  return options.text("data");
}

Corpus prepare(const Job &job) {
  std::string path;
  together(job.world, "the check of the options", [&] {
    path = getDataPath(job.options);
    if (!job.options.given("scores") || !job.world.isRoot())
      return;
    checkWritable(job.options.text("scores"));
    if (!findNamed(findNamed(job.plan.programs, programs::evaluate)->outputs,
                   outputs::slotLosses))
      throw badInput("--scores needs a graph with the output \"{}\"",
                     outputs::slotLosses);
  });
  return job.readCorpus(path);
}

} // namespace

std::string evaluate(Job &job, const Corpus &corpus,
                     std::vector<double> *recordLosses) {
  std::vector<Row> rows =
      packRows(corpus.sequences.all, job.shape.rowLength, Random(0));
  RowTotals totals = addUp(rows);
  double loss = 0;
  for (int64_t pass = 0; pass < countGroups(rows, job.shape.rows); ++pass) {
    std::span<const Row> batch = takeRows(rows, pass, job.shape.rows);
    job.runPass(programs::evaluate, corpus.dataset, batch, totals.targets);
    loss += job.executor().readScalar(programs::evaluate, outputs::loss);
    if (recordLosses)
      addRecordLosses(job, batch, *recordLosses);
  }
  if (!std::isfinite(loss))
    throw SharedError(failure("the loss on {} is {}. Do the weights hold NaN "
                              "or infinity?",
                              corpus.dataset.name(), loss));
  return fmt::format(R"("loss": {}, "records": {}, "tokens": {}, "labels": {})",
                     jsonNumber(loss), corpus.dataset.size(), totals.tokens,
                     totals.targets);
}

void checkEval(Job &job) { prepare(job); }

void runEval(Job &job) {
  const Options &options = job.options;
  bool wantsScores = options.given("scores");
  Corpus corpus = prepare(job);
  if (corpus.sequences.splitRecords || corpus.sequences.truncatedRecords)
    job.notice(corpus.describe());

  job.start();
  std::vector<double> recordLosses(corpus.dataset.size());
  std::string fields =
      evaluate(job, corpus, wantsScores ? &recordLosses : nullptr);
  if (wantsScores && job.world.isRoot())
    writeFile(options.text("scores"), formatScores(corpus, recordLosses));
  job.say("{" + fields + "}");
}

} // namespace sprun
