#include "cli/Commands.h"
#include "cli/GpuReport.h"
#include "cli/Ranks.h"
#include "data/PlanTask.h"
#include "data/RandomBatch.h"
#include "engine/Engine.h"
#include "options/MissingInputs.h"
#include "support/Text.h"

#include <map>

namespace sprun {
namespace {

/// By key, since ZeRO's buckets put the parameters in another order.
auto describeParameters(const Plan &plan) {
  std::map<std::string, std::tuple<Shape, Shape, bool>> described;
  for (const Parameter &parameter : plan.parameters)
    described[keyOf(parameter)] = {parameter.checkpoint_shape,
                                   parameter.master->global_shape,
                                   parameter.is_frozen};
  return described;
}

Plan readLonePlan(const SelfTestOptions &options, const Plan &plan) {
  checkPlanExists(options.reference, plan.model->source);
  std::string path = *options.reference;
  Plan reference = decodePlanWithTask(readFile(path), path);
  if (Mesh(reference).rankCount() != 1 ||
      reference.model->config != plan.model->config ||
      describeParameters(reference) != describeParameters(plan) ||
      &BatchShape(reference).task != &BatchShape(plan).task ||
      BatchShape(reference).rowLength != BatchShape(plan).rowLength)
    throw badInput("{}: must be for one rank, with the model and the --seq-len "
                   "of {}. Compile it in the same way, but without --mesh.",
                   path, options.plan.text());
  return reference;
}

double toleranceOf(const Plan &plan) {
  const schema::OptionT *dtype = findNamed(plan.options, "dtype");
  std::string name = dtype ? dtype->value : "bf16";
  const schema::OptionT *wire = findNamed(plan.options, "send-gradients");
  if (name == "f32" && wire)
    name = wire->value;
  return name == "f32" ? 1e-4 : name == "fp8" ? 0.25 : 5e-2;
}

/// Shows the root a run of a parameter's gradient, from a row-major index on.
using Visitor = std::function<void(size_t, int64_t, std::span<const float>)>;

struct TestStep {
  double loss;
  std::optional<DeviceMemory> memory;
};

/// Takes one step from seeded weights.
TestStep visitGradients(const SelfTestOptions &options, const Plan &plan,
                        World &world, bool usesCopyEngines, const Batch &rows,
                        std::span<const Parameter> order,
                        const Visitor &visit) {
  std::unique_ptr<WeightSource> weights =
      makeRandomWeights(plan, *options.seed);
  Engine engine(plan, world, *weights,
                {.threads = options.threads.optional(),
                 .usesCopyEngines = usesCopyEngines});
  engine.forwardBackward(deal(rows, engine.shape));
  double loss = engine.update({.learningRate = 2e-5}).loss();
  size_t index = 0;
  for (const Parameter &parameter : order)
    if (!parameter.is_frozen)
      engine.readGradient(parameter, std::bind_front(visit, index++));
  return {loss, engine.executor().measureMemory()};
}

struct Comparison {
  void add(double actual, double expected) {
    squaredError += (actual - expected) * (actual - expected);
    squaredNorm += expected * expected;
  }
  double relativeError() const {
    return squaredError == 0 ? 0 : std::sqrt(squaredError / squaredNorm);
  }

  std::string name;
  std::vector<float> expected;
  double squaredError = 0, squaredNorm = 0;
};

/// Some gradients are zero but for rounding, such as that of a bias on the
/// keys. Their errors are measured against the median gradient's norm instead.
void raiseVanishingNorms(std::vector<Comparison> &gradients) {
  std::vector<double> norms(gradients.size());
  std::ranges::transform(gradients, norms.begin(), &Comparison::squaredNorm);
  std::ranges::sort(norms);
  for (Comparison &gradient : gradients)
    gradient.squaredNorm =
        std::max(gradient.squaredNorm, 1e-4 * norms[norms.size() / 2]);
}

void judge(const std::vector<Comparison> &comparisons, double tolerance,
           int ranks) {
  const Comparison *worst = &comparisons.front();
  for (const Comparison &comparison : comparisons)
    if (std::isnan(comparison.relativeError()) ||
        comparison.relativeError() > worst->relativeError())
      worst = &comparison;
  std::string finding = fmt::format(
      "the largest relative error is {:.2g}, in {}, and the limit is {:g}",
      worst->relativeError(), worst->name, tolerance);
  if (!(worst->relativeError() <= tolerance))
    throw failure("{} and one rank disagree: {}", formatCount(ranks, "rank"),
                  finding);
  fmt::print("passed: {} and one rank agree on the loss and {}; {}\n",
             formatCount(ranks, "rank"),
             formatCount(std::ssize(comparisons) - 1, "gradient"), finding);
}

} // namespace

void runSelfTest(const Request &request, World &world) {
  const auto options = readOptions<SelfTestOptions>(request.arguments);
  const Plan &plan = request.plan;
  if (mustLaunchRanks(request)) {
    readLonePlan(options, plan);
    launchRanks(request);
  }
  checkRanks(request, world, listOptions(options), options.threads);

  Batch rows = makeRandomBatch(BatchShape(plan), /*microBatches=*/2,
                               *options.seed, RandomLengths::Any);
  std::vector<Comparison> comparisons;
  double expectedLoss = 0;
  double tolerance = 0;
  together(world, "the step on one rank", [&] {
    if (!world.isRoot())
      return;
    Plan reference = readLonePlan(options, plan);
    tolerance = std::max(toleranceOf(plan), toleranceOf(reference));
    for (const Parameter &parameter : plan.parameters)
      if (!parameter.is_frozen)
        comparisons.push_back(
            {"the gradient of " + printable(parameter.name),
             std::vector<float>(elementCount(parameter.master->global_shape))});
    expectedLoss =
        visitGradients(
            options, reference, *makeLoneWorld(), /*usesCopyEngines=*/false,
            rows, plan.parameters,
            [&](size_t index, int64_t start, std::span<const float> values) {
              std::ranges::copy(values, &comparisons[index].expected[start]);
            })
            .loss;
  });
  TestStep step = visitGradients(
      options, plan, world, *options.copyEngines, rows, plan.parameters,
      [&](size_t index, int64_t start, std::span<const float> values) {
        for (float value : values)
          comparisons[index].add(value, comparisons[index].expected[start++]);
      });
  together(world, "the comparison", [&] {
    if (!world.isRoot())
      return;
    raiseVanishingNorms(comparisons);
    comparisons.emplace_back(Comparison{"the loss"})
        .add(step.loss, expectedLoss);
    judge(comparisons, tolerance, world.size());
  });
  if (step.memory)
    reportOnGpus(plan, world, *step.memory, *options.copyEngines);
}

} // namespace sprun
