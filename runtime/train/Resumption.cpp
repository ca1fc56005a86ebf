#include "train/Resumption.h"

#include "support/Hash.h"
#include "support/StopRequest.h"
#include "support/Text.h"
#include "train/RunFolder.h"
#include "train/RunSettings.h"

namespace sprun {
namespace {

constexpr std::string_view findingCheckpoint = "the check for a checkpoint";

/// Empty unless there is a run to resume.
Json readRecord(const TrainOptions &options) {
  Path file = *options.out / runFileName;
  return *options.resume && exists(file) ? readJsonObject(file)
                                         : Json::object();
}

/// Those of the newest checkpoint whose manifest is whole, or null.
Json readCheckpointSettings(const Path &folder) {
  for (int64_t step : listCheckpoints(folder)) {
    try {
      return readManifest(checkpointPath(folder, step) / manifestName).settings;
    } catch (const Error &) {
      // The search for the checkpoint to resume from reports the damage.
      continue;
    }
  }
  return nullptr;
}

bool asksForCheckpoints(const TrainOptions &options) {
  return options.saveEvery || options.stopAfter || options.timeLimit ||
         *options.keepBest;
}

/// A sum, since each mesh deals the rows in its own order.
std::string hashRows(const DealtBatch &batch) {
  uint64_t sum = 0;
  for (const MicroBatch &rows : batch.microBatches)
    sum += addUpHashes(rows);
  return formatHash(sum);
}

} // namespace

int64_t findDiskNeed(const TrainOptions &options, const Plan &plan,
                     int64_t exportBytes) {
  if (readRecord(options)["finished"] == true)
    return 0;
  Path folder = *options.out / checkpointsFolderName;
  int64_t count = asksForCheckpoints(options);
  // The oldest is deleted only once a new one is whole, hence one more.
  if (options.saveEvery || *options.keepBest)
    count =
        std::max<int64_t>(0, *options.keepCheckpoints + 1 + *options.keepBest -
                                 std::ssize(listCheckpoints(folder)));
  int64_t each = std::max<int64_t>(1, getCheckpointBytes(plan));
  return std::min(count, INT64_MAX / 2 / each) * each + exportBytes -
         getHalfWrittenBytes(folder);
}

SavedRun findSavedRun(const TrainOptions &options, World &world) {
  SavedRun run;
  // 0 or 1, unless the run is new.
  int64_t sharing = -1;
  together(world, findingCheckpoint, [&] {
    if (!world.isRoot())
      return;
    Json saved = readRecord(options)["settings"];
    if (saved.is_object() && saved["--global-batch"].is_number_unsigned() &&
        saved["--global-batch"] <= INT32_MAX)
      run.globalBatch = saved["--global-batch"];
    if (!saved.is_object() && *options.resume)
      saved = readCheckpointSettings(*options.out / checkpointsFolderName);
    run.hasBaseAsReference =
        saved.is_object() && !saved.contains(referenceSetting);
    if (saved.is_object())
      sharing = saved[options.sharePrefixes.flag()] == "true";
  });
  sharing = broadcastNumber(world, sharing, findingCheckpoint);
  return {broadcastNumber(world, run.globalBatch, findingCheckpoint),
          broadcastNumber(world, run.hasBaseAsReference, findingCheckpoint) !=
              0,
          sharing < 0 ? std::nullopt : std::optional(sharing > 0)};
}

Resumption::Resumption(const TrainOptions &options, World &world,
                       Course &course, const std::function<Json()> &describe)
    : options(options), world(world), console(world), course(course),
      out(*options.out), folder(out / checkpointsFolderName) {
  together(world, findingCheckpoint, [&] {
    if (world.isRoot())
      settings = describe();
  });
  readEarlierRun();
}

void Resumption::takeFolder() {
  together(world, findingCheckpoint, [&] {
    if (!world.isRoot())
      return;
    lock.emplace(out, console.notifier());
    checkRunFolder(out, /*bytes=*/0, *options.overwrite, *options.resume);
  });
  readEarlierRun();
}

void Resumption::readEarlierRun() {
  together(world, findingCheckpoint, [&] {
    if (!world.isRoot())
      return;
    Json record = readRecord(options);
    hasFinished =
        !record.empty() &&
        compareRuns(record["settings"], settings, out / runFileName,
                    *options.allowChanges) &&
        record["finished"] == true &&
        record["steps"] == course.stepCount().value_or(0) &&
        record["uncounted_length"] == course.describeUncountedLength() &&
        record["merge_lora"] == *options.mergeLora;
    if (record["exported_step"].is_number_unsigned())
      earlierExport = record["exported_step"];
    replaces = *options.overwrite || earlierExport > 0 ||
               record["replaces_model"] == true;
  });
  hasFinished = broadcastNumber(world, hasFinished, findingCheckpoint);
}

void Resumption::catchUp(const Plan &plan) {
  Working working(world);
  if (*options.resume)
    checkpoint = findCheckpoint(folder, world, console.notifier());
  together(world, findingCheckpoint, [&] {
    if (earlierExport > (checkpoint ? checkpoint->manifest.step : 0) &&
        !*options.overwrite)
      throw badInput("--out {}: holds the model of step {}, and no checkpoint "
                     "of it to go on from. Name another folder, or give "
                     "--overwrite to take those steps again.",
                     out.string(), earlierExport);
  });
  if (!checkpoint)
    return;
  checkParameters(*checkpoint, plan);
  const Manifest &manifest = checkpoint->manifest;
  SharedBatch batch;
  for (; savedStep < manifest.step; ++savedStep) {
    constexpr int64_t stepsBetweenVotes = 1000;
    if ((savedStep + 1) % stepsBetweenVotes == 0 &&
        anyRank(world, isStopRequested(), findingCheckpoint))
      throw SharedError(
          ExitStatus::Stopped,
          "stopped while finding the checkpoint's place in the data");
    if (batch = course.next(); !batch)
      throw SharedError(course.dataError().value_or(badInput(
          "{}: is past the end of the run, which has {}",
          checkpoint->folder.string(), formatCount(savedStep, "step"))));
  }
  together(world, findingCheckpoint, [&] {
    if (!world.isRoot())
      return;
    Json now = settings;
    now["last step's rows"] = hashRows(*batch);
    compareRuns(manifest.settings, now, checkpoint->folder,
                *options.allowChanges);
  });
  console.say(fmt::format("resume   from {}", checkpoint->folder.string()));
}

void Resumption::start(Engine &engine) {
  if (checkpoint)
    engine.restore(*checkpoint);
  checkpoint.reset();
  together(world, "the start of the run", [&] {
    if (!world.isRoot())
      return;
    rewindCheckpoints(folder, savedStep);
    rewindLogs(out, savedStep);
    writeRecord(/*exportedStep=*/0, /*isFinished=*/false);
  });
  together(world, "the start of the run", [&] {
    if (asksForCheckpoints(options) && !exists(out / runFileName))
      throw badInput("--out {}: rank {} cannot see it. Checkpoints need a file "
                     "system that all ranks share.",
                     out.string(), world.rank());
  });
  sinceSave = {};
}

void Resumption::writeRecord(int64_t exportedStep, bool isFinished) const {
  if (!world.isRoot())
    return;
  Json record = {{"settings", settings},
                 {"steps", course.stepCount().value_or(0)},
                 {"finished", isFinished},
                 {"exported_step", exportedStep},
                 {"merge_lora", *options.mergeLora},
                 {"replaces_model", replaces}};
  if (Json length = course.describeUncountedLength(); !length.is_null())
    record["uncounted_length"] = length;
  if (bestStep > 0)
    record["best_step"] = bestStep;
  if (about.is_object())
    record.update(about);
  Working working(world);
  writeFile(out / runFileName,
            record.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

bool Resumption::isSaveDue(int64_t stepsDone, bool endsEpoch) {
  if (!options.saveEvery)
    return false;
  if (std::holds_alternative<EachEpoch>(*options.saveEvery))
    return endsEpoch;
  if (const auto *steps = std::get_if<int64_t>(&*options.saveEvery))
    return stepsDone % *steps == 0;
  double period = std::get<Seconds>(*options.saveEvery).count();
  return broadcastNumber(world, sinceSave.seconds() >= period,
                         findingCheckpoint);
}

void Resumption::afterStep(const DealtBatch &batch) {
  if (world.isRoot())
    lastRows = hashRows(batch);
}

void Resumption::saveIfDue(Engine &engine, bool endsEpoch) {
  if (isSaveDue(engine.stepsDone(), endsEpoch))
    saveNow(engine);
}

void Resumption::keepBest(Engine &engine, int64_t step) {
  bestStep = step;
  if (step == engine.stepsDone())
    saveNow(engine);
}

void Resumption::restoreBest(Engine &engine) {
  if (bestStep == 0 || bestStep == engine.stepsDone())
    return;
  std::optional<Checkpoint> best;
  together(world, findingCheckpoint, [&] {
    try {
      best = openCheckpoint(checkpointPath(folder, bestStep), world);
    } catch (const Error &error) {
      throw failure("the best step is {}, and its checkpoint cannot be read: "
                    "{}\nTo export the last step, run sprun export.",
                    bestStep, error.what());
    }
  });
  engine.restore(*best);
  savedStep = bestStep;
}

void Resumption::saveNow(Engine &engine) {
  if (savedStep == engine.stepsDone())
    return;
  Json saved = settings;
  saved["last step's rows"] = lastRows;
  engine.save({folder,
               *options.keepCheckpoints,
               {out / metricsFileName, out / evalFileName},
               bestStep},
              saved);
  savedStep = engine.stepsDone();
  sinceSave = {};
}

void Resumption::beforeEnd(Engine &engine) {
  if (asksForCheckpoints(options))
    saveNow(engine);
  engine.finishSaving();
}

void Resumption::afterExport(int64_t stepsDone, bool hasStoppedEarly) const {
  int64_t planned =
      hasStoppedEarly ? stepsDone : course.stepCount().value_or(stepsDone);
  if (stepsDone < planned)
    console.notice(fmt::format("the stream ended after {} of {}", stepsDone,
                               formatCount(planned, "step")));
  writeRecord(stepsDone, /*isFinished=*/stepsDone >= planned);
}

void Resumption::stop(Engine &engine) {
  saveNow(engine);
  engine.finishSaving();
  console.say(
      savedStep == 0
          ? "stopped  before the first step"
          : fmt::format("stopped  after step {}. --resume goes on from {}",
                        savedStep, checkpointPath(folder, savedStep).string()));
}

} // namespace sprun
