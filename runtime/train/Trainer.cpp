#include "train/Trainer.h"

#include "model/Peft.h"
#include "support/StopRequest.h"
#include "support/Text.h"
#include "train/Evaluate.h"
#include "train/FirstWeights.h"
#include "train/LossOptions.h"
#include "train/Preflight.h"
#include "train/RunFolder.h"
#include "train/RunSettings.h"
#include "train/UnlearnableLabels.h"
#include "train/log/Trace.h"
#include "world/Agreement.h"

namespace sprun {

Trainer::Trainer(const TrainOptions &options, const Plan &plan, World &world,
                 JobFile jobFile)
    : options(options), plan(plan), world(world), jobFile(std::move(jobFile)),
      console(world), length(plan, console),
      weights(openOnAllRanks(plan, world,
                             [&] {
                               return chooseWeights(plan, options, options,
                                                    *options.seed,
                                                    /*needsGradients=*/true);
                             })),
      saved(checkBeforeTraining(options, plan, *weights, world)),
      reference(openReference()),
      corpus(plan, world, *weights, options, options.data, Corpus::Training,
             *options.seed, saved.sharesPrefixes),
      course(options, BatchShape(plan), corpus.source(), world,
             saved.globalBatch),
      resumption(options, world, course, [&] {
        Json settings = describeRun(options, plan, *weights, corpus, course);
        if (!reference.fingerprint.empty())
          settings[referenceSetting] = reference.fingerprint;
        return settings;
      }) {
  if (options.evalData)
    evalCorpus.emplace(plan, world, *weights, options, options.evalData,
                       Corpus::Validation);
  together(world, "the check of the options", [&] {
    schedule.emplace(options, course.stepCount());
    if (evalCorpus && !evalCorpus->source().canRepeat())
      throw badInput("{}: a pipe can be read only once. Give a file.",
                     options.evalData.origin());
  });
}

ReferenceChoice Trainer::openReference() const {
  ReferenceChoice chosen;
  together(world, "the check of the weights", [&] {
    chosen = chooseTrainingReference(plan, *weights, options.referenceWeights,
                                     saved.hasBaseAsReference);
  });
  if (plan.model->reference != Reference::None)
    checkSame(world, "another reference model", chosen.fingerprint);
  return chosen;
}

ExitStatus Trainer::run() {
  if (!*options.dryRun)
    resumption.takeFolder();
  if (resumption.isFinished()) {
    console.say(
        fmt::format("finished {} holds the whole run", options.out.text()));
    return ExitStatus::Done;
  }
  describe();
  bool hasWarned = warnOfMistakes();
  resumption.catchUp(plan);
  if (*options.dryRun) {
    console.say(
        hasWarned
            ? "dry run: the run can start, but see the warnings"
            : "dry run: the plan, the weights, the data and the options agree");
    return ExitStatus::Done;
  }
  startEngine();
  if (anyRank(world, isStopRequested(), "the start of the run")) {
    console.say("stopped  before the first step, with nothing written");
    return ExitStatus::Stopped;
  }
  startRun();
  if (std::optional<ExitStatus> early = takeStepsUntilStopped()) {
    resumption.stop(*engine);
    return *early;
  }
  finish();
  return ExitStatus::Done;
}

void Trainer::describe() {
  for (const std::string &line : corpus.describe())
    console.say("data     " + line);
  if (evalCorpus)
    console.say("eval     " + evalCorpus->describe().front());
  console.say("run      " + course.describe());
  if (!course.stepCount() && !options.schedule.given())
    console.notice(
        "the stream's length is not known, so the learning rate stays "
        "constant. Give --steps for it to decay.");
  if (std::optional<DataCounts> counts = corpus.source().counts()) {
    length.check(*counts);
    if (counts->targets == 0 && counts->maskedRecords == 0)
      console.notice("the data has no labels, so there is nothing to learn");
    corpus.reportSkipped(console.notifier());
  }
  if (evalCorpus)
    evalCorpus->reportSkipped(console.notifier());
  for (const std::string &line : weights->notices)
    console.notice(line);
  if (!reference.notice.empty())
    console.notice(reference.notice);
}

bool Trainer::replacesReference() const {
  const WeightSource &source =
      reference.weights ? *reference.weights : *weights;
  bool isAdapter =
      !source.adapter.empty() && plan.model->reference == Reference::FrozenCopy;
  std::error_code ignored;
  return plan.model->reference != Reference::None && !source.seed &&
         equivalent(*options.out, isAdapter ? source.adapter : source.model,
                    ignored);
}

/// Returns whether the root has warned of anything.
bool Trainer::warnOfMistakes() const {
  bool hasWarned = false;
  together(world, "the check of the data", [&] {
    if (!world.isRoot())
      return;
    std::vector<std::string> lines =
        listIgnoredOptions(options, BatchShape(plan));
    auto add = [&](const std::vector<std::string> &more) {
      lines.insert(lines.end(), more.begin(), more.end());
    };
    if (!reference.warning.empty())
      lines.push_back(reference.warning);
    if (replacesReference())
      lines.push_back(fmt::format(
          "{} {} holds the reference model, and the export will replace it. To "
          "evaluate against it later, name another folder.",
          options.out.origin(), options.out.text()));
    if (!weights->adapter.empty())
      add(peft::listDroppedSettings(plan, weights->adapter));
    add(corpus.listWarnings(jobFile));
    if (evalCorpus)
      add(evalCorpus->listWarnings(jobFile));
    if (auto line = findUnlearnableLabels(plan, *weights, course.window().rows))
      lines.push_back(*line);
    for (const std::string &line : lines)
      console.warn(line);
    hasWarned = !lines.empty();
  });
  return hasWarned;
}

void Trainer::startEngine() {
  engine.emplace(plan, world, *weights,
                 EngineSettings{.threads = options.threads.optional(),
                                .usesCopyEngines = *options.copyEngines,
                                .loss = chooseLossSettings(options),
                                .reference = reference.weights.get(),
                                .notify = console.notifier(),
                                .isStopRequested = isStopRequested});
}

void Trainer::startRun() {
  console.say(fmt::format(
      "devices  {}, each with {} and {}", formatCount(world.size(), "rank"),
      engine->executor().describeDevice(), formatBytes(plan.arena_bytes)));
  Json job = describeJob(options, plan, *weights);
  job["options"][options.sharePrefixes.spec().name] =
      fmt::to_string(corpus.source().rules.sharesPrefixes);
  resumption.setDescription(std::move(job));
  resumption.start(*engine);
  updateBest();
  Working working(world);
  if (world.isRoot())
    log.emplace(*options.out, engine->stepsDone());
  if (*options.profile)
    engine->executor().startProfile();
}

/// Returns nothing if it took them all. Only an update changes weights, so a
/// stop may abandon a micro-batch anywhere.
std::optional<ExitStatus> Trainer::takeStepsUntilStopped() {
  try {
    return takeSteps() ? std::nullopt : std::optional(ExitStatus::Done);
  } catch (const SharedError &error) {
    if (error.status() != ExitStatus::Stopped)
      throw;
    // All ranks have queued the same collectives, which must end.
    engine->executor().synchronize();
    return ExitStatus::Stopped;
  }
}

/// Reads the data one step ahead, so that a step's first micro-batch is built
/// while the step before it runs. Returns false at --stop-after.
bool Trainer::takeSteps() {
  Stopwatch elapsed;
  int64_t resumedAt = engine->stepsDone();
  SharedBatch batch = course.next(), next;
  makeUpForEvaluation(/*isLast=*/!batch);
  bool wantsTrace = options.trace.given();
  for (int64_t step = resumedAt + 1; batch && !hasLostPatience();
       ++step, batch = next) {
    if (isStopDue(step - 1))
      return false;
    Stopwatch stopwatch;
    std::optional<double> epoch = course.epochsDone();
    next = course.next();
    length.check(course.epochCounts());
    // The first step is slowed by page faults, so it is traced only if it is
    // the only one.
    bool traces =
        wantsTrace && (step > resumedAt + 1 || !next || isStopDue(step));
    wantsTrace &= !traces;
    if (traces)
      startTrace(engine->executor(), world);
    StepReport report = takeStep(batch, next, stopwatch);
    report.epoch = epoch;
    if (traces)
      finishTrace(engine->executor(), world, *options.trace,
                  console.notifier());
    logStep(report, elapsed.seconds() / static_cast<double>(step - resumedAt));
    if (step == 1 && options.saveGrads)
      engine->exportGradients(*options.saveGrads);
    resumption.afterStep(*batch);
    if (report.isSkipped())
      noteSkip(report);
    if (isEvaluationDue(step, /*isLast=*/!next))
      evaluateNow();
    resumption.saveIfDue(*engine, course.startsEpoch());
  }
  return true;
}

StepReport Trainer::takeStep(const SharedBatch &batch, const SharedBatch &next,
                             const Stopwatch &stopwatch) {
  UpdateSettings optimizer = schedule->settingsAt(engine->stepsDone() + 1);
  engine->forwardBackward(batch, next);
  StepResult result = engine->update(optimizer);
  double peakRate = options.peakTflops ? *options.peakTflops * 1e12
                                       : engine->executor().peakRate();
  return {result, optimizer.learningRate, stopwatch.seconds(), peakRate};
}

void Trainer::logStep(const StepReport &report, double pace) {
  if (!log)
    return;
  Working working(world);
  log->add(report);
  console.showProgress(formatProgress(report, course.stepCount(), pace));
}

void Trainer::noteSkip(const StepResult &result) {
  console.notice(fmt::format(
      "step {} has loss {} and gradient norm {}, so its update is skipped",
      result.step, result.loss(), result.gradNorm));
  if (int64_t inARow = engine->tally().skippedInARow;
      inARow >= *options.maxSkipped)
    giveUp(fmt::format("{} in a row had to be skipped (--max-skipped)",
                       formatCount(inARow, "update")));
}

void Trainer::finish() {
  Working working(world);
  int64_t steps = engine->stepsDone();
  if (steps > 0 && engine->tally().skippedUpdates == steps)
    giveUp("every update was skipped");
  resumption.beforeEnd(*engine);
  if (!corpus.source().counts()) {
    console.say("read     " + course.epochCounts().describe());
    corpus.reportSkipped(console.notifier());
  }
  if (*options.profile)
    console.say(formatProfile(engine->executor().profile()));
  if (hasLostPatience())
    console.say(fmt::format("stopped  early, after {} with no lower loss",
                            formatCount(best.laterEvaluations, "evaluation")));
  if (*options.keepBest) {
    console.say(fmt::format("best     step {}", best.step));
    resumption.restoreBest(*engine);
  }
  exportModel();
  console.say("wrote    " + options.out.text());
  if (const std::optional<Error> &error = course.dataError())
    throw SharedError(error->status(),
                      fmt::format("{}\nThe steps before that are kept in {}.",
                                  error->what(), options.out.text()));
  resumption.afterExport(steps, hasLostPatience());
}

/// The export may read frozen weights from their files again, and an adapter or
/// a record of the reference model names those files.
void Trainer::exportModel() {
  ExportSettings how{*options.mergeLora, resumption.replacesModel(),
                     *options.maxShardSize};
  bool readsWeights = Exporter(plan, *weights, how, {}).readsFirstWeights();
  bool namesWeights = plan.model->reference != Reference::None ||
                      (peft::hasAdapters(plan) && !how.mergesAdapters);
  std::optional<ChangedFile> change = weights->findChange();
  if (change && namesWeights && !(readsWeights && change->isOverwritten))
    console.warn(fmt::format("{} has changed during the run. The export names "
                             "that model, and needs it as it was.",
                             change->path.string()));
  try {
    engine->exportModel(*options.out, how);
  } catch (const SharedError &error) {
    change = weights->findChange();
    if (!anyRank(world, readsWeights && change && change->isOverwritten,
                 "the check of the weights"))
      throw;
    resumption.stop(*engine);
    throw SharedError(
        failure("{} Then give --resume, which exports the run.", error.what()));
  }
}

void Trainer::giveUp(std::string_view reason) {
  resumption.beforeEnd(*engine);
  throw SharedError(failure(
      "{}, so no model is written. Check the weights, or lower --lr.", reason));
}

bool Trainer::isStopDue(int64_t stepsDone) const {
  return options.stopAfter && stepsDone >= *options.stopAfter;
}

/// The course has given the batch after `step`.
bool Trainer::isEvaluationDue(int64_t step, bool isLast) const {
  if (!evalCorpus || !options.evalEvery || isLast)
    return evalCorpus && isLast;
  const auto *steps = std::get_if<int64_t>(&*options.evalEvery);
  return steps ? step % *steps == 0 : course.startsEpoch();
}

/// Repeats an evaluation that a stop cut short. The time limit is off
/// meanwhile, or a run whose evaluation takes longer than that would never get
/// past it.
void Trainer::makeUpForEvaluation(bool isLast) {
  int64_t step = engine->stepsDone();
  if (step > 0 && isEvaluationDue(step, isLast) &&
      broadcastNumber(world,
                      log ? findLastStep(*options.out / evalFileName) : 0,
                      "the start of the run") < step) {
    enforceTimeLimit(false);
    evaluateNow();
    enforceTimeLimit(true);
  }
}

void Trainer::evaluateNow() {
  Evaluation evaluation = evaluate(*engine, evalCorpus->source(), length);
  Working working(world);
  if (log)
    log->add(engine->stepsDone(), evaluation);
  console.say("eval     " + formatMetrics(evaluation.metrics));
  updateBest();
}

void Trainer::updateBest() {
  if (*options.keepBest || options.patience)
    best = findBestStep(*options.out / evalFileName, world);
  if (*options.keepBest)
    resumption.keepBest(*engine, best.step);
}

bool Trainer::hasLostPatience() const {
  return options.patience && best.laterEvaluations >= *options.patience;
}

} // namespace sprun
