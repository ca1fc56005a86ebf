#include "train/Train.h"

#include "support/Stopwatch.h"
#include "support/Text.h"
#include "train/Evaluate.h"
#include "train/Export.h"
#include "train/Progress.h"
#include "train/RunFolder.h"
#include "train/Schedule.h"

namespace sprun {
namespace {

constexpr std::string_view checkingOptions = "the check of the options";

/// Checks what can be checked before the data is read.
void checkOptions(const Job &job) {
  const Options &options = job.options;
  options.text("data");
  if (options.given("global-batch") &&
      options.integer("global-batch") % job.shape.rows != 0)
    throw badInput("{}: {} is not a multiple of {}, the plan's dp times its "
                   "micro-batch",
                   options.find("global-batch")->origin,
                   options.text("global-batch"), job.shape.rows);
  if (options.given("eval-every") && !options.given("eval-data"))
    throw badInput("{} needs --eval-data", options.find("eval-every")->origin);
  if (!job.world.isRoot())
    return;
  Path out = options.text("out");
  checkRunFolder(out, getExportBytes(job), options.flag("overwrite"));
  if (!options.given("save-grads"))
    return;
  // The run makes its own folder, so a file in that is fine.
  Path gradients = weakly_canonical(absolute(Path(options.text("save-grads"))));
  if (exists(out) ||
      gradients.parent_path() / "" != weakly_canonical(absolute(out)) / "")
    checkWritable(gradients);
}

class Trainer {
public:
  explicit Trainer(Job &job)
      : job(job), options(job.options), out(options.text("out")),
        corpus(job.readCorpus(options.text("data"))),
        globalBatch(options.given("global-batch")
                        ? options.integer("global-batch")
                        : job.shape.rows),
        rows(packEpoch(0)), steps(countSteps()) {
    if (options.given("eval-data"))
      evalCorpus =
          std::make_unique<Corpus>(job.readCorpus(options.text("eval-data")));
    together(job.world, checkingOptions,
             [&] { schedule = std::make_unique<Schedule>(options, steps); });
  }

  void describe() const {
    job.say("data     " + corpus.describe());
    if (evalCorpus)
      job.say("eval     " + evalCorpus->describe());
    auto count = static_cast<double>(rows.size());
    job.say(fmt::format("epoch    {} of {}, {:.1f}% full",
                        formatCount(std::ssize(rows), "row"),
                        formatCount(job.shape.rowLength, "token"),
                        100 * static_cast<double>(addUp(rows).tokens) / count /
                            static_cast<double>(job.shape.rowLength)));
    job.say(
        fmt::format("run      {} of {}, about {:.1f} records in each",
                    formatCount(steps, "step"), formatCount(globalBatch, "row"),
                    static_cast<double>(corpus.dataset.size()) /
                        static_cast<double>(countGroups(rows, globalBatch))));
    if (addUp(rows).targets == 0)
      job.notice("the data has no labels, so there is nothing to learn");
  }

  void run() {
    job.start();
    job.say(fmt::format("devices  {} of {} and {} each",
                        formatCount(job.world.size(), "rank"),
                        formatCount(job.threads(), "thread"),
                        formatBytes(job.plan.arena_bytes)));
    together(job.world, "the start of the run", [&] {
      if (job.world.isRoot())
        startRunFolder(out);
    });
    job.executor().run(programs::resetOptimizer);
    if (options.flag("profile"))
      job.executor().startProfile();

    Stopwatch elapsed;
    for (int64_t step = 1; step <= steps; ++step) {
      StepResult result = takeStep(step);
      if (job.world.isRoot())
        appendLine(out / metricsFileName, formatMetrics(result));
      job.say(formatProgress(result, steps, elapsed.seconds()));
      afterStep(result);
    }
    if (options.flag("profile"))
      job.say(formatProfile(job.executor().profile()));
    exportModel(job, out);
    job.say(fmt::format("wrote    {}", out.string()));
  }

private:
  std::vector<Row> packEpoch(int64_t number) const {
    return packRows(corpus.sequences.all, job.shape.rowLength,
                    Random(options.integer("seed")).fork(number));
  }

  /// Each epoch packs differently, so counting its steps means packing it.
  int64_t countSteps() const {
    int64_t limit =
        options.given("steps") ? options.integer("steps") : INT64_MAX;
    if (options.given("steps") && !options.given("epochs"))
      return limit;
    int64_t epochs = options.given("epochs") ? options.integer("epochs") : 1;
    int64_t count = countGroups(rows, globalBatch);
    for (int64_t number = 1; number < epochs && count < limit; ++number)
      count += countGroups(packEpoch(number), globalBatch);
    return std::min(count, limit);
  }

  /// No step spans two epochs, so an epoch's last may be short.
  std::span<const Row> nextBatch() {
    if (stepInEpoch == countGroups(rows, globalBatch)) {
      rows = packEpoch(++epoch);
      stepInEpoch = 0;
    }
    return takeRows(rows, stepInEpoch++, globalBatch);
  }

  StepResult takeStep(int64_t step) {
    Stopwatch stopwatch;
    Executor &executor = job.executor();
    std::span<const Row> batch = nextBatch();
    RowTotals totals = addUp(batch);
    executor.run(programs::beginStep);
    for (int64_t pass = 0; pass < countGroups(batch, job.shape.rows); ++pass)
      job.runPass(programs::microBatch, corpus.dataset,
                  takeRows(batch, pass, job.shape.rows), totals.targets);

    OptimizerSettings settings = schedule->settings(step);
    executor.write(*findNamed(job.plan.inputs, inputs::optimizer)->shard->view,
                   std::as_bytes(std::span(&settings, 1)));
    executor.run(programs::update);
    return {step,
            executor.readScalar(programs::update, outputs::loss),
            executor.readScalar(programs::update, outputs::gradNorm),
            schedule->learningRate(step),
            totals,
            stopwatch.seconds()};
  }

  void afterStep(const StepResult &result) {
    if (result.step == 1 && options.given("save-grads"))
      exportGradients(job, options.text("save-grads"));
    // Every rank has these two, to the bit.
    if (!std::isfinite(result.loss) || !std::isfinite(result.gradNorm))
      throw SharedError(failure(
          "step {} has loss {} and gradient norm {}, so no model is written. "
          "Check the weights, or lower --lr.",
          result.step, result.loss, result.gradNorm));

    bool isDue = result.step == steps ||
                 (options.given("eval-every") &&
                  result.step % options.integer("eval-every") == 0);
    if (!evalCorpus || !isDue)
      return;
    std::string line = fmt::format(R"({{"step": {}, {}}})", result.step,
                                   evaluate(job, *evalCorpus));
    if (job.world.isRoot())
      appendLine(out / evalFileName, line);
    job.say("eval     " + line);
  }

  Job &job;
  const Options &options;
  Path out;
  Corpus corpus;
  std::unique_ptr<Corpus> evalCorpus;
  int64_t globalBatch;
  /// The current epoch's.
  std::vector<Row> rows;
  int64_t steps, epoch = 0, stepInEpoch = 0;
  std::unique_ptr<Schedule> schedule;
};

} // namespace

static Trainer prepare(Job &job) {
  together(job.world, checkingOptions, [&] { checkOptions(job); });
  return Trainer(job);
}

void checkTrain(Job &job) { prepare(job); }

void runTrain(Job &job) {
  Trainer trainer = prepare(job);
  trainer.describe();
  if (job.options.flag("dry-run"))
    job.say("dry run: the plan, the weights, the data and the options agree");
  else
    trainer.run();
}

} // namespace sprun
