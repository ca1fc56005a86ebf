#include "cli/Commands.h"
#include "cli/Ranks.h"
#include "data/RandomBatch.h"
#include "engine/Engine.h"
#include "engine/Tuner.h"
#include "plan/Work.h"
#include "train/log/Console.h"

namespace sprun {

/// Two, so that a step has a first and a last, whose collectives may differ.
constexpr int measuredMicroBatches = 2;

/// The work of one step, by the labels of a profile.
static std::map<std::string_view, double> addUpWork(const Plan &plan) {
  Mesh mesh(plan);
  std::map<std::string_view, double> totals;
  auto add = [&](std::string_view program, MicroBatchPlace place = {}) {
    const Program &found = *findNamed(plan.programs, program);
    std::vector microBatches = listMicroBatches(plan, found);
    for (size_t index = 0; index < microBatches.size(); ++index) {
      const Instruction &instruction = found.instructions[index];
      if (!place.isAmong(microBatches[index]))
        continue;
      if (const Launch *launch = instruction.action.AsLaunch())
        totals[launch->kernel] += workOf(*launch, plan);
      else if (const Collective *collective = instruction.action.AsCollective())
        totals[nameOf(collective->kind)] +=
            static_cast<double>(sentBytes(*collective, mesh));
      else if (const Transfer *transfer = instruction.action.AsTransfer())
        totals["transfer"] += static_cast<double>(byteCount(*transfer->view));
    }
  };
  add(programs::beginStep);
  for (int index = 0; index < measuredMicroBatches; ++index)
    add(programs::microBatch, MicroBatchPlace::of(index, measuredMicroBatches));
  add(programs::update);
  return totals;
}

/// Takes a few steps, and gives the rate of each kind of work in them.
static Json measureRates(Engine &engine) {
  Executor &executor = engine.executor();
  SharedBatch batch = deal(makeRandomBatch(engine.shape, measuredMicroBatches,
                                           /*seed=*/0, RandomLengths::Longest),
                           engine.shape);
  constexpr int steps = 3;
  for (int step = 0; step <= steps; ++step) {
    engine.forwardBackward(batch);
    engine.update({.learningRate = 2e-5});
    // The first step is slowed by page faults, so timing starts after it.
    executor.startProfile();
  }

  // Too little work would measure a launch and not a rate.
  constexpr double leastWork = 1e6;
  Json rates = Json::object();
  for (auto [label, work] : addUpWork(engine.plan))
    if (auto cost = executor.profile().find(label);
        cost != executor.profile().end() && work >= leastWork)
      rates[label] = std::round(steps * work / cost->second.seconds);
  return rates;
}

void runMeasure(const Request &request, World &world) {
  const auto options = readOptions<MeasureOptions>(request.arguments);
  const Plan &plan = request.plan;
  if (mustLaunchRanks(request))
    launchRanks(request);
  checkRanks(request, world, listOptions(options), options.threads);
  BatchShape shape(plan);
  if (&shape.task != &defaultTask())
    throw SharedError(badInput(
        "{}: must be for the task {}, in which every token has a label",
        options.plan.text(), defaultTask().traits.name));

  std::unique_ptr<WeightSource> weights =
      makeRandomWeights(plan, *options.seed);
  std::optional<Engine> engine(
      std::in_place, plan, world, *weights,
      EngineSettings{.threads = options.threads.optional(),
                     .usesCopyEngines = *options.copyEngines});
  Json rates = measureRates(*engine);
  Tuner tuner(plan, engine->executor());
  engine.reset();

  HostShare share = findHostShare(world);
  share.threads = static_cast<int>(options.threads.valueOr(share.threads));
  Console console(world);
  Winners winners =
      tuner.findWinners({targetOf(plan), world, share},
                        [&](std::string_view line) { console.warn(line); });
  console.say(
      Json{{"target", plan.target}, {"rates", rates}, {"winners", winners}}
          .dump(2));
}

} // namespace sprun
