#include "serve/SavedEngine.h"

#include "train/FolderLock.h"
#include "train/RunFolder.h"
#include "train/RunSettings.h"
#include "train/log/Console.h"

namespace sprun {

constexpr std::string_view checkingCheckpoints = "the check for a checkpoint";

/// -1 if there is none. Unlike a training run, an engine may save step 0.
static int64_t findNewestStep(const Path &folder) {
  std::vector<int64_t> steps = listCheckpoints(folder);
  if (!steps.empty())
    return steps.front();
  return exists(checkpointPath(folder, 0)) ? 0 : -1;
}

SavedEngine::SavedEngine(const ServeOptions &options, World &world)
    : options(options), world(world) {
  if (options.checkpoint)
    findToResume(*options.checkpoint);
}

void SavedEngine::findToResume(const Path &given) {
  Path folder = given / checkpointsFolderName;
  checkpoint = findCheckpoint(folder, world, Console(world).notifier());
  together(world, checkingCheckpoints, [&] {
    bool isOneStep = exists(given / manifestName);
    if (!checkpoint && !isOneStep && findNewestStep(folder) < 0)
      throw badInput("{}: is no checkpoint, and holds none to resume from",
                     given.string());
    if (!checkpoint)
      checkpoint =
          openCheckpoint(isOneStep ? given : checkpointPath(folder, 0), world);
    if (!isOneStep)
      visits[canonical(folder)] = {checkpoint->manifest.step,
                                   findNewestStep(folder)};
  });
}

bool SavedEngine::hasBaseAsReference() const {
  return checkpoint &&
         !checkpoint->manifest.settings.contains(referenceSetting);
}

void SavedEngine::describe(const Plan &plan, const WeightSource &weights,
                           const std::string &referenceFingerprint) {
  if (checkpoint)
    checkParameters(*checkpoint, plan);
  together(world, checkingCheckpoints, [&] {
    if (!world.isRoot())
      return;
    settings = describeModel(plan, weights);
    settings[options.seed.flag()] = options.seed.text();
    if (!referenceFingerprint.empty())
      settings[referenceSetting] = referenceFingerprint;
    if (!checkpoint)
      return;
    const Json &saved = checkpoint->manifest.settings;
    compareModels(plan, weights, saved, checkpoint->folder);
    auto compare = [&](const std::string &key, std::string_view what) {
      if (saved.value(key, Json()) != settings.value(key, Json()))
        throw badInput("{}: was saved with another {}. Resume it as it was.",
                       checkpoint->folder.string(), what);
    };
    compare(options.seed.flag(), options.seed.flag());
    compare(referenceSetting, "reference model");
  });
}

void SavedEngine::restore(Engine &engine) {
  if (checkpoint)
    engine.restore(*checkpoint);
  checkpoint.reset();
}

bool SavedEngine::prepareFolder(const Path &run, int64_t step) const {
  if (exists(run / runFileName))
    throw badInput("{}: is a folder of sprun train. Name another.",
                   run.string());
  Path folder = run / checkpointsFolderName;
  int64_t newest = findNewestStep(folder);
  auto visit = visits.find(weakly_canonical(folder));
  if (visit != visits.end() && visit->second.newest == newest) {
    rewindCheckpoints(folder, visit->second.own);
    return visit->second.own != step;
  }
  if (newest >= 0 && !*options.overwrite)
    throw badInput("{}: holds checkpoints that this engine does not go on "
                   "from. Resume from it, name another folder, or start the "
                   "engine with --overwrite.",
                   run.string());
  rewindCheckpoints(folder, 0);
  remove_all(checkpointPath(folder, 0));
  return true;
}

void SavedEngine::save(Engine &engine, const Path &run) {
  if (engine.isInStep())
    throw SharedError(badInput("a checkpoint cannot hold the gradients that "
                               "have been summed. Call optim_step first."));
  Path folder = run / checkpointsFolderName;
  int64_t step = engine.stepsDone();
  std::optional<FolderLock> lock;
  bool isNew = false;
  together(world, checkingCheckpoints, [&] {
    if (!world.isRoot())
      return;
    lock.emplace(run, Console(world).notifier());
    isNew = prepareFolder(run, step);
  });
  if (anyRank(world, isNew, checkingCheckpoints)) {
    engine.save({folder, *options.keepCheckpoints}, settings);
    engine.finishSaving();
  }
  together(world, checkingCheckpoints, [&] {
    if (!world.isRoot())
      return;
    visits[canonical(folder)] = {step, step};
    if (step > 0)
      remove_all(checkpointPath(folder, 0));
  });
}

} // namespace sprun
