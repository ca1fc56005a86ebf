#include "train/Train.h"

#include "support/Stopwatch.h"
#include "support/Text.h"
#include "train/Course.h"
#include "train/Evaluate.h"
#include "train/Export.h"
#include "train/Progress.h"
#include "train/Resumption.h"
#include "train/RunFolder.h"
#include "train/Schedule.h"

namespace sprun {
namespace {

constexpr std::string_view checkingOptions = "the check of the options";

/// Checks what can be checked before the data is read.
void checkOptions(const Job &job, int64_t savedGlobalBatch) {
  const Options &options = job.options;
  if (options.given("global-batch") &&
      options.integer("global-batch") != savedGlobalBatch &&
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
  checkExport(job, out);
  checkRunFolder(out, findDiskNeed(job, getExportBytes(job)),
                 options.flag("overwrite"), options.flag("resume"));
  if (!options.given("save-grads"))
    return;
  // The run makes its own folder, so a file in that is fine.
  Path gradients = weakly_canonical(absolute(Path(options.text("save-grads"))));
  if (exists(out) ||
      gradients.parent_path() / "" != weakly_canonical(absolute(out)) / "")
    checkWritable(gradients, options.require("data").values());
}

class Trainer {
public:
  Trainer(Job &job, int64_t savedGlobalBatch)
      : job(job), options(job.options), out(options.text("out")),
        corpus(job, options.require("data"), Corpus::Training),
        course(job, corpus.source(), savedGlobalBatch),
        resumption(job, corpus, course) {
    if (options.given("eval-data"))
      evalCorpus = std::make_unique<Corpus>(job, options.require("eval-data"),
                                            Corpus::Evaluation);
    together(job.world, checkingOptions, [&] {
      schedule = std::make_unique<Schedule>(options, course.stepCount());
      if (evalCorpus && !evalCorpus->source().canRepeat())
        throw badInput("{}: a pipe can be read only once. Give a file.",
                       options.require("eval-data").origin);
    });
  }

  void describe() const {
    for (const std::string &line : corpus.describe())
      job.say("data     " + line);
    if (evalCorpus)
      job.say("eval     " + evalCorpus->describe().front());
    job.say("run      " + course.describe());
    if (!course.stepCount() && !options.given("schedule"))
      job.notice("the stream's length is not known, so the learning rate stays "
                 "constant. Give --steps for it to decay.");
    if (std::optional<DataCounts> counts = corpus.source().counts()) {
      job.checkLongest(*counts);
      if (counts->targets == 0 && counts->maskedRecords == 0)
        job.notice("the data has no labels, so there is nothing to learn");
      corpus.reportSkipped();
    }
    if (evalCorpus)
      evalCorpus->reportSkipped();
  }

  ExitStatus run() {
    if (resumption.isFinished()) {
      job.say(fmt::format("finished {} holds the whole run", out.string()));
      return ExitStatus::Done;
    }
    describe();
    resumption.catchUp(
        [&](const Step &step) { answerEndings.merge(step.answerEndings()); });
    if (options.flag("dry-run")) {
      job.say("dry run: the plan, the weights, the data and the options agree");
      return ExitStatus::Done;
    }
    job.start();
    if (resumption.mustStop()) {
      job.say("stopped  before the first step, with nothing written");
      return ExitStatus::Stopped;
    }
    start();
    if (std::optional<ExitStatus> early = takeSteps()) {
      resumption.stop();
      return *early;
    }
    finish();
    return ExitStatus::Done;
  }

private:
  void start() {
    job.say(fmt::format("devices  {}, each with {} and {}",
                        formatCount(job.world.size(), "rank"),
                        job.executor().describeDevice(),
                        formatBytes(job.plan.arena_bytes)));
    job.executor().run(programs::resetOptimizer);
    resumption.start();
    if (options.flag("profile"))
      job.executor().startProfile();
  }

  void finish() {
    resumption.beforeExport();
    if (!corpus.source().counts()) {
      job.say("read     " + course.epochCounts().describe());
      corpus.reportSkipped();
    }
    if (options.flag("profile"))
      job.say(formatProfile(job.executor().profile()));
    exportModel(job, out, answerEndings, resumption.replacesModel());
    job.say(fmt::format("wrote    {}", out.string()));
    if (const std::optional<Error> &error = course.dataError())
      throw SharedError(error->status(),
                        fmt::format("{}\nThe steps before that are kept in {}.",
                                    error->what(), out.string()));
    resumption.afterExport();
  }

  bool isStopDue() const {
    return options.given("stop-after") &&
           resumption.stepsDone() >= options.integer("stop-after");
  }

  /// Takes each step from the data one ahead, so that its first pass is built
  /// while the step before it runs. Returns nothing if it took them all.
  std::optional<ExitStatus> takeSteps() {
    Stopwatch elapsed;
    int64_t resumedAt = resumption.stepsDone();
    Step step = course.next(), next;
    Feeder feeder(job);
    for (int64_t number = resumedAt + 1; !step.empty();
         ++number, step = std::move(next)) {
      if (isStopDue())
        return ExitStatus::Done;
      Stopwatch stopwatch;
      job.executor().run(programs::beginStep);
      next = course.next();
      job.checkLongest(course.epochCounts());
      if (!feeder.run(programs::microBatch, step, next,
                      [&] { return resumption.mustStop(); }))
        return ExitStatus::Stopped;
      queueUpdate(job, schedule->settings(number));
      bool evaluates = isEvaluationDue(number, /*isLast=*/next.empty());
      if (!next.empty() && !evaluates)
        feeder.sendAhead();
      StepResult result = readResult(number);
      result.totals = step.totals;
      result.ranking.add(job.executor(), programs::update, step.totals.pairs);
      answerEndings.merge(step.answerEndings());
      result.seconds = stopwatch.seconds();

      if (job.world.isRoot())
        appendLine(out / metricsFileName, formatMetrics(result));
      job.say(formatProgress(result, course.stepCount(),
                             elapsed.seconds() /
                                 static_cast<double>(number - resumedAt)));
      afterStep(result);
      if (evaluates)
        evaluateAt(number);
      resumption.afterStep(number, step);
    }
    return std::nullopt;
  }

  StepResult readResult(int64_t step) {
    Executor &executor = job.executor();
    return {step, executor.readScalar(programs::update, outputs::loss),
            executor.readScalar(programs::update, outputs::gradNorm),
            schedule->learningRate(step)};
  }

  void afterStep(const StepResult &result) {
    if (result.step == 1 && options.given("save-grads"))
      exportGradients(job, options.text("save-grads"));
    // Every rank has these two, to the bit.
    if (!std::isfinite(result.loss) || !std::isfinite(result.gradNorm)) {
      resumption.settle();
      throw SharedError(failure(
          "step {} has loss {} and gradient norm {}, so no model is written. "
          "Check the weights, or lower --lr.",
          result.step, result.loss, result.gradNorm));
    }
  }

  bool isEvaluationDue(int64_t step, bool isLast) const {
    return evalCorpus &&
           (isLast || (options.given("eval-every") &&
                       step % options.integer("eval-every") == 0));
  }

  void evaluateAt(int64_t step) {
    Evaluation evaluation = evaluate(job, evalCorpus->source());
    answerEndings.merge(evaluation.answerEndings);
    if (job.world.isRoot())
      appendLine(out / evalFileName, fmt::format(R"({{"step": {}, {}}})", step,
                                                 evaluation.fields()));
    job.say(fmt::format("eval     loss {:.4f}{}", evaluation.loss,
                        evaluation.ranking.describe()));
  }

  Job &job;
  const Options &options;
  Path out;
  Corpus corpus;
  Course course;
  Resumption resumption;
  std::unique_ptr<Corpus> evalCorpus;
  std::unique_ptr<Schedule> schedule;
  std::set<int32_t> answerEndings;
};

} // namespace

static Trainer prepare(Job &job) {
  together(job.world, checkingOptions, [&] {
    job.options.require("data");
    job.options.require("out");
  });
  int64_t saved = findSavedGlobalBatch(job);
  together(job.world, checkingOptions, [&] { checkOptions(job, saved); });
  return {job, saved};
}

void checkTrain(Job &job) { prepare(job); }

ExitStatus runTrain(Job &job) { return prepare(job).run(); }

} // namespace sprun
