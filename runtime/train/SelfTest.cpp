#include "train/SelfTest.h"

#include "exec/Shards.h"
#include "plan/PlanFile.h"
#include "support/Files.h"
#include "support/Text.h"
#include "train/Feeder.h"
#include "train/Schedule.h"

namespace sprun {
namespace {

Plan readReference(const Options &options, const Plan &plan) {
  std::string path = options.text("reference");
  Plan reference = decodePlan(readFile(path), path);
  auto isSame = [](const Parameter &a, const Parameter &b) {
    return a.name == b.name && a.checkpoint_shape == b.checkpoint_shape &&
           a.checkpoint_start == b.checkpoint_start &&
           a.master->global_shape == b.master->global_shape &&
           a.is_frozen == b.is_frozen;
  };
  if (Mesh(reference).rankCount() != 1 ||
      reference.model->config != plan.model->config ||
      !std::ranges::equal(reference.parameters, plan.parameters, isSame) ||
      objectiveOf(reference) != objectiveOf(plan) ||
      BatchShape(reference).rowLength != BatchShape(plan).rowLength)
    throw badInput("{}: must be for one rank, with the model and the --seq-len "
                   "of {}. Compile it in the same way, but without --mesh.",
                   path, options.text("plan"));
  return reference;
}

double toleranceOf(const Plan &plan) {
  const schema::OptionT *dtype = findNamed(plan.options, "dtype");
  return dtype && dtype->value == "f32" ? 1e-4 : 5e-2;
}

/// Enough rows for two passes, each of documents of random lengths.
class RandomRows {
public:
  RandomRows(const BatchShape &shape, uint64_t seed)
      : tokens(2 * shape.rows * shape.rowLength), rows(2 * shape.rows) {
    Random random(seed);
    for (size_t index = 0; index < tokens.size(); ++index)
      tokens[index] =
          static_cast<int32_t>(random.bits(index) % shape.vocabulary);
    for (int64_t start = 0; start < std::ssize(tokens);) {
      auto drawn =
          static_cast<int64_t>(random.fork(0).bits(start) % shape.rowLength);
      int64_t length = std::min({drawn + 3, shape.positions,
                                 shape.rowLength - start % shape.rowLength});
      std::span document = std::span(tokens).subspan(start, length);
      Row &row = rows[start / shape.rowLength];
      if (!ranksAnswers(shape.objective))
        row.push_back(makeDocument(document, shape.objective,
                                   random.fork(1).bits(start)));
      else if (length >= 3)
        row.push_back(makeGroup(document));
      start += length;
    }
  }

  Batch batch() const { return {rows}; }

private:
  static Sequence makeDocument(std::span<const int32_t> ids,
                               Objective objective, uint64_t seed) {
    static constexpr int32_t classes[] = {0, 1};
    std::span<const int32_t> labels =
        objective == Objective::Classify
            ? std::span(classes).subspan(seed % 2, 1)
            : ids.subspan(1);
    return {.tokens = ids,
            .labels = labels,
            .targets = std::ssize(labels),
            .mask = {.isCausal = !isBidirectional(objective)},
            .seed = seed};
  }

  static Sequence makeGroup(std::span<const int32_t> ids) {
    size_t third = ids.size() / 3;
    Sequence group{ids.first(ids.size() - 2 * third)};
    for (std::span answer : {ids.last(2 * third).first(third), ids.last(third)})
      group.answers.push_back({answer.first(third - 1), answer.back()});
    return group;
  }

  std::vector<int32_t> tokens;
  std::vector<Row> rows;
};

/// Shows the root a run of a parameter's gradient, from a row-major index on.
using Visitor = std::function<void(size_t, int64_t, std::span<const float>)>;

/// Takes one step from seeded weights, and returns its loss.
float visitGradients(const Options &given, const Plan &plan, World &world,
                     const RandomRows &rows, const Visitor &visit) {
  Options options = withRandomWeights(given);
  Job job(options, plan, world);
  job.start();
  Executor &executor = job.executor();
  executor.run(programs::resetOptimizer);
  executor.run(programs::beginStep);
  Step step(rows.batch(), job.shape);
  Feeder(job).run(programs::microBatch, step, {});
  queueUpdate(job, Schedule(Options(Train, {}, {}), 1).settings(1));
  size_t index = 0;
  for (const Parameter &parameter : plan.parameters)
    if (!parameter.is_frozen)
      gatherToRoot(
          *executor.findOutput(programs::update, outputs::gradient(parameter)),
          job.mesh, executor, world, std::bind_front(visit, index++));
  return executor.readScalar(programs::update, outputs::loss);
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

/// A bias on the keys moves all of a query's scores alike, so its gradient is
/// rounding alone. What is so small is measured against a typical gradient.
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

void checkSelfTest(const Options &options, const Plan &plan) {
  readReference(options, plan);
}

void runSelfTest(const Options &options, const Plan &plan, World &world) {
  RandomRows rows(BatchShape(plan), options.integer("seed"));
  std::vector<Comparison> comparisons;
  float expectedLoss = 0;
  double tolerance = 0;
  together(world, "the step on one rank", [&] {
    if (!world.isRoot())
      return;
    Plan reference = readReference(options, plan);
    tolerance = std::max(toleranceOf(plan), toleranceOf(reference));
    for (const Parameter &parameter : plan.parameters)
      if (!parameter.is_frozen)
        comparisons.push_back(
            {"the gradient of " + printable(parameter.name),
             std::vector<float>(elementCount(parameter.master->global_shape))});
    expectedLoss = visitGradients(
        options, reference, *makeLoneWorld(), rows,
        [&](size_t index, int64_t start, std::span<const float> values) {
          std::ranges::copy(values, &comparisons[index].expected[start]);
        });
  });
  float loss = visitGradients(
      options, plan, world, rows,
      [&](size_t index, int64_t start, std::span<const float> values) {
        for (float value : values)
          comparisons[index].add(value, comparisons[index].expected[start++]);
      });
  together(world, "the comparison", [&] {
    if (!world.isRoot())
      return;
    raiseVanishingNorms(comparisons);
    comparisons.emplace_back(Comparison{"the loss"}).add(loss, expectedLoss);
    judge(comparisons, tolerance, world.size());
  });
}

} // namespace sprun
