#include "checkpoint/StateReader.h"
#include "cli/Commands.h"
#include "model/ModelFolder.h"
#include "schema/Contract.h"
#include "support/ModelLocation.h"
#include "support/Text.h"
#include "train/BestStep.h"
#include "train/ExportCheck.h"
#include "train/FirstWeights.h"
#include "train/FolderLock.h"
#include "train/RunFolder.h"
#include "train/RunSettings.h"
#include "train/log/Console.h"

namespace sprun {
namespace {

/// --checkpoint, or else the job file's `out`, which is its run's folder.
Path findSource(const ExportOptions &options, const Settings &jobFile) {
  auto run = readOptions<OutputOptions>({Train, {}, jobFile});
  return options.checkpoint || !run.out ? *options.checkpoint : *run.out;
}

void checkIsNoRun(const ExportOptions &options) {
  if (exists(*options.out / runFileName))
    throw badInput("{}: {} is a run's own folder. Name another with --out.",
                   options.out.origin(), options.out.text());
}

Checkpoint chooseCheckpoint(Path folder, World &world) {
  if (exists(folder / manifestName))
    return openCheckpoint(folder, world);
  if (exists(folder / checkpointsFolderName))
    folder /= checkpointsFolderName;
  std::optional<Checkpoint> newest =
      findCheckpoint(folder, world, Console(world).notifier());
  if (!newest)
    throw badInput("{}: is no checkpoint, and holds none. A run writes them "
                   "with --save-every.",
                   folder.string());
  if (int64_t best = findBestStep(folder / ".." / evalFileName, world).step;
      best != newest->manifest.step && exists(checkpointPath(folder, best)))
    Console(world).notice(fmt::format(
        "this is the newest checkpoint. The least evaluation loss is {}'s",
        checkpointPath(folder, best).string()));
  return *newest;
}

/// What the run drew at random is drawn again from its seed.
void takeRunsSeed(const Json &settings, ExportOptions &options) {
  if (auto seed = settings.find(options.seed.flag());
      seed != settings.end() && seed->is_string())
    options.seed.set(parseInteger(seed->get<std::string>()).value_or(0));
  if (settings.contains("weights") && settings["weights"] == "random" &&
      !options.weights.isOnCommandLine())
    options.init.set(choice::Init::Random);
}

/// The run's tokenizer may have come from its token store. Each of a run's
/// checkpoints has a copy, so another's can stand in for a damaged one.
void takeModelFiles(const Checkpoint &checkpoint, ModelFiles &files,
                    const Console &console) {
  const std::string &wanted = checkpoint.manifest.modelChecksum;
  if (wanted.empty())
    return;
  Path own = checkpoint.folder / modelFolderName;
  files = readModelFiles(own);
  if (checksumOf(files) == wanted)
    return;
  Path all = canonical(checkpoint.folder).parent_path();
  for (int64_t step : listCheckpoints(all)) {
    files = readModelFiles(checkpointPath(all, step) / modelFolderName);
    if (checksumOf(files) == wanted)
      return console.notice(fmt::format(
          "{} is damaged, so step {}'s copy is used", own.string(), step));
  }
  throw badInput("{}: does not match its checksum", own.string());
}

void writeExport(const ExportOptions &options, const Plan &plan,
                 const WeightSource &weights, World &world,
                 const StretchSource &trained, const TrainingFacts &facts) {
  const Path &out = *options.out;
  Console console(world);
  int64_t bytes = checkExport(options, plan, weights, console.notifier());
  checkFolderIsWritable(out);
  FolderLock lock(out, console.notifier());
  checkIsNoRun(options);
  checkRunFolder(out, bytes, *options.overwrite, /*resume=*/false);
  Exporter(plan, weights,
           {*options.mergeLora, *options.overwrite, *options.maxShardSize},
           console.notifier())
      .write(world, out, trained, facts);
}

void exportCheckpoint(ExportOptions options, const Request &request,
                      World &world) {
  const Plan &plan = request.plan;
  Console console(world);
  Checkpoint checkpoint =
      chooseCheckpoint(findSource(options, request.arguments.jobFile), world);
  const Manifest &manifest = checkpoint.manifest;
  checkParameters(checkpoint, plan);

  takeRunsSeed(manifest.settings, options);
  std::unique_ptr<WeightSource> weights = chooseWeights(
      plan, options, options, *options.seed, /*needsGradients=*/true);
  compareModels(plan, *weights, manifest.settings, checkpoint.folder);
  takeModelFiles(checkpoint, weights->files, console);

  StateReader reader(checkpoint);
  auto saved = [&](const Parameter &parameter, const Stretch &stretch,
                   std::span<float> values) {
    reader.read(parameter, states::weight, stretch.start, values);
    reader.releasePages();
  };
  writeExport(options, plan, *weights, world, saved,
              {manifest.tally.answerEndings, manifest.reference});
  console.say(fmt::format("wrote    {}, from step {}", options.out.text(),
                          manifest.step));
}

/// An adapter may also be the first weights of a run whose checkpoint is meant.
bool wantsAdapterMerged(const ExportOptions &options, const Request &request) {
  if (!*options.mergeLora || options.checkpoint)
    return false;
  std::string model = options.weights
                          ? *options.weights
                          : options.model.valueOr(request.plan.model->source);
  auto run = readOptions<TrainOptions>({Train, {}, request.arguments.jobFile});
  std::error_code ignored;
  bool isRunsStart = run.out && (!options.weights.isOnCommandLine() ||
                                 (!equivalent(*run.out, model, ignored) &&
                                  exists(*run.out / checkpointsFolderName)));
  return isAdapterFolder(model) && !isRunsStart;
}

void mergeAdapter(const ExportOptions &options, const Plan &plan,
                  World &world) {
  std::unique_ptr<WeightSource> weights = chooseWeights(
      plan, options, options, *options.seed, /*needsGradients=*/false);
  Console console(world);
  for (const std::string &line : weights->notices)
    console.notice(line);
  auto stored = [&](const Parameter &parameter, const Stretch &stretch,
                    std::span<float> values) {
    weights->read(parameter, stretch.start, values);
  };
  writeExport(options, plan, *weights, world, stored, {});
  console.say(fmt::format("wrote    {}, from {} and its adapter {}",
                          options.out.text(), weights->model,
                          weights->adapter));
}

} // namespace

void runExport(const Request &request) {
  auto options = readOptions<ExportOptions>(request.arguments);
  checkIsNoRun(options);
  std::unique_ptr<World> world = makeLoneWorld();
  if (wantsAdapterMerged(options, request))
    mergeAdapter(options, request.plan, *world);
  else
    exportCheckpoint(options, request, *world);
}

} // namespace sprun
