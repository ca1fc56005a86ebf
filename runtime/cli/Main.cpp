#include "cli/Main.h"

#include "checkpoint/ModelFolder.h"
#include "cli/Inspect.h"
#include "plan/PlanFile.h"
#include "support/Hash.h"
#include "support/ModelLocation.h"
#include "support/Text.h"
#include "train/Evaluate.h"
#include "train/Measure.h"
#include "train/SelfTest.h"
#include "train/Train.h"
#include "world/Host.h"
#include "world/Launcher.h"
#include "world/StopRequest.h"

#include <csignal>

namespace sprun {
namespace {

/// Refuses a job file that would compile to another plan than this one.
void checkJobFile(const Options &options, const Plan &plan) {
  const Settings &job = options.jobFile();
  for (const auto &[name, given] : job) {
    const schema::OptionT *compiled = findNamed(plan.options, name);
    if (findOption(name)->shapesPlan &&
        (!compiled || compiled->value != given.value))
      throw badInput("{} is {}, but {} was compiled {}. Run spcc with "
                     "this job file again.",
                     given.origin, printable(given.value), options.text("plan"),
                     compiled ? "with " + printable(compiled->value)
                              : "without it");
  }
  if (auto model = job.find("model");
      model != job.end() && !model->second.value.ends_with(".mlir"))
    checkConfig(plan, locateModel(model->second.value).config);
}

/// What every command starts from.
struct Request {
  Options options;
  Plan plan;
  uint64_t planHash;
};

/// Null if the command line asked only for help.
std::unique_ptr<Request> readRequest(int argc, const char *const *argv) {
  std::optional<Options> options = parseRuntimeOptions(argc, argv);
  if (!options)
    return nullptr;
  if (!options->given("plan"))
    throw badInput("give a PLAN to run. See sprun --help.");
  std::string path = options->text("plan"), bytes = readFile(path);
  Plan plan = decodePlan(bytes, path);
  checkJobFile(*options, plan);
  return std::make_unique<Request>(*options, std::move(plan), hashBytes(bytes));
}

/// Ranks that disagree on these would hang or send each other nonsense.
void checkRanks(const Request &request, World &world) {
  int wanted = Mesh(request.plan).rankCount();
  if (world.size() != wanted)
    throw SharedError(badInput(
        "{}: is for {}, but {} were started. Start {}, or compile for another "
        "--mesh.",
        request.options.text("plan"), formatCount(wanted, "rank"), world.size(),
        wanted));
  std::vector<std::string> hashes =
      world.allGather(std::to_string(request.planHash), "start-up");
  for (size_t rank = 1; rank < hashes.size(); ++rank)
    if (hashes[rank] != hashes[0])
      throw SharedError(badInput("{}: rank {} has another plan than rank 0",
                                 request.options.text("plan"), rank));
}

/// Bad input is refused here first, where that is quick and mpirun adds no
/// message of its own. A pipe, though, must be left for the ranks to read.
[[noreturn]] void startRanks(const Request &request, World &world,
                             std::span<const char *const> arguments) {
  const Options &options = request.options;
  int ranks = Mesh(request.plan).rankCount();
  if (options.command() == SelfTest)
    checkSelfTest(options, request.plan);
  if (options.command() & (SelfTest | Measure))
    launchRanks(ranks, arguments, /*readsInput=*/false);
  bool readsPipe = false;
  for (std::string_view name : {"data", "eval-data"})
    if (const Setting *setting = options.find(name))
      readsPipe |= namesPipe(*setting);

  Job job(options, request.plan, world);
  bool trains = options.command() == Train;
  if (!readsPipe)
    (trains ? checkTrain : checkEval)(job);
  if (trains)
    checkHostMemory(hostBytesOf(request.plan), ranks);
  launchRanks(ranks, arguments, readsPipe);
}

ExitStatus runRank(int argc, const char *const *argv, World &world) {
  std::unique_ptr<Request> request;
  together(world, "start-up", [&] { request = readRequest(argc, argv); });
  if (!request)
    return ExitStatus::Done;
  const Options &options = request->options;
  const Plan &plan = request->plan;
  if (options.command() == Inspect) {
    if (world.isRoot())
      runInspect(options, plan);
    return ExitStatus::Done;
  }

  bool trains = options.command() == Train;
  if (!trains || !options.flag("dry-run")) {
    if (trains)
      listenForStop();
    if (Mesh(plan).rankCount() > 1 && !isLaunchedRank())
      startRanks(*request, world, {argv + 1, argv + argc});
    checkRanks(*request, world);
  }
  world.setTimeout(options.real("timeout"));
  if (options.command() == SelfTest) {
    runSelfTest(options, plan, world);
  } else if (options.command() == Measure) {
    runMeasure(options, plan, world);
  } else {
    Job job(options, plan, world);
    if (trains)
      return runTrain(job);
    runEval(job);
  }
  return ExitStatus::Done;
}

} // namespace

ExitStatus runCommand(int argc, const char *const *argv) {
  // A closed pipe on standard output must not cost the run.
  std::signal(SIGPIPE, SIG_IGN);
  std::unique_ptr<World> world = joinWorld();
  try {
    return runRank(argc, argv, *world);
  } catch (const SharedError &error) {
    if (world->isRoot())
      printError("sprun", error);
    return error.status();
  } catch (const std::exception &exception) {
    Error error = toError(exception);
    printError(world->size() == 1
                   ? "sprun"
                   : fmt::format("sprun: rank {}", world->rank()),
               error);
    world->abort(error.status());
    return error.status();
  }
}

} // namespace sprun
