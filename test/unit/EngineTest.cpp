// The engine as a library, with no command line.

#include "engine/Engine.h"
#include "TestPlan.h"
#include "data/RandomBatch.h"

#include <unistd.h>

namespace sprun {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class EngineTest : public testing::Test {
protected:
  void TearDown() override { remove_all(folder); }

  Engine start(EngineSettings settings = {}) const {
    settings.threads = 1;
    return {plan, *world, *weights, std::move(settings)};
  }

  Batch makeRows(int64_t microBatches, uint64_t seed = 1) const {
    return makeRandomBatch(shape, microBatches, seed, RandomLengths::Any);
  }
  SharedBatch makeBatch(int64_t microBatches, uint64_t seed = 1) const {
    return deal(makeRows(microBatches, seed), shape);
  }

  static StepResult takeStep(Engine &engine, const SharedBatch &batch,
                             const SharedBatch &next = nullptr) {
    engine.forwardBackward(batch, next);
    return engine.update({.learningRate = 1e-2});
  }

  std::vector<float> readGradients(Engine &engine) const {
    std::vector<float> all;
    for (const Parameter &parameter : plan.parameters)
      engine.readGradient(parameter, [&](int64_t, std::span<const float> run) {
        all.insert(all.end(), run.begin(), run.end());
      });
    return all;
  }

  /// Inputs/llama.json, compiled in f32 for one rank.
  Plan plan = decodePlan(readFile(executableFolder() / "llama-alone.plan"),
                         "llama-alone.plan");
  BatchShape shape{plan};
  std::unique_ptr<World> world = makeLoneWorld();
  std::unique_ptr<WeightSource> weights = makeRandomWeights(plan, /*seed=*/0);
  Path folder = fmt::format("{}engine-{}", testing::TempDir(), ::getpid());
};

TEST_F(EngineTest, ForwardGivesTheLossOfTheNextStepAndTrainingLowersIt) {
  Engine engine = start();
  SharedBatch batch = makeBatch(3);
  double before = engine.forward(batch).loss().mean();
  StepResult first = takeStep(engine, batch);
  EXPECT_EQ(first.step, 1);
  EXPECT_EQ(first.metrics.loss().count, batch->totals.targets);
  EXPECT_NEAR(first.loss(), before, 1e-5);
  EXPECT_LT(engine.forward(batch).loss().mean(), before - 0.1);
}

TEST_F(EngineTest, RecordsScoresAddUpToTheLoss) {
  Batch rows = makeRows(2);
  int64_t records = 0;
  for (Row &row : rows.rows)
    for (Sequence &sequence : row)
      sequence.record = records++;
  std::vector<RecordScore> scores;
  MetricSum loss = start({.trains = false})
                       .forward(deal(rows, shape), nullptr, &scores)
                       .loss();
  ASSERT_EQ(std::ssize(scores), records);
  double sum = 0;
  for (const RecordScore &score : scores)
    sum += score.slots.at("slot_losses").at(0);
  EXPECT_NEAR(sum, loss.sum, 1e-5 * loss.sum);
}

TEST_F(EngineTest, AStepInPartsHasTheGradientsOfTheWholeStep) {
  Batch all = makeRows(3), first = all, second = all;
  first.rows.resize(1);
  second.rows.erase(second.rows.begin());
  Engine whole = start(), inParts = start();
  StepResult expected = takeStep(whole, deal(all, shape));

  inParts.accumulate(deal(first, shape));
  inParts.forward(makeBatch(1, /*seed=*/5));
  inParts.accumulate(deal(second, shape));
  StepResult result = inParts.update({.learningRate = 1e-2});
  EXPECT_NEAR(result.loss(), expected.loss(), 1e-5);
  EXPECT_NEAR(result.gradNorm, expected.gradNorm, 1e-5);
  EXPECT_EQ(result.totals.targets, expected.totals.targets);
  EXPECT_THAT(readGradients(inParts),
              Pointwise(FloatNear(1e-6F), readGradients(whole)));
}

TEST_F(EngineTest, AHintOfTheNextBatchChangesNothing) {
  SharedBatch one = makeBatch(2, 1), two = makeBatch(2, 2),
              other = makeBatch(1, 3);
  auto secondLoss = [&](const SharedBatch &hint, bool evaluates) {
    Engine engine = start();
    takeStep(engine, one, hint);
    if (evaluates)
      engine.forward(other);
    return takeStep(engine, two).loss();
  };
  double expected = secondLoss(nullptr, false);
  EXPECT_EQ(secondLoss(two, false), expected);
  EXPECT_EQ(secondLoss(two, true), expected);
  EXPECT_EQ(secondLoss(other, false), expected);
}

TEST_F(EngineTest, ARestoredEngineGoesOnToTheBit) {
  SharedBatch batch = makeBatch(2);
  Engine first = start(), second = start();
  takeStep(first, batch);
  first.save({folder});
  first.finishSaving();
  second.restore(openCheckpoint(checkpointPath(folder, 1), *world));
  EXPECT_EQ(second.stepsDone(), 1);
  // The second loss depends on the optimizer's state too.
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(takeStep(second, batch).loss(), takeStep(first, batch).loss());
}

TEST_F(EngineTest, AnExportOpensAsTheTrainedModel) {
  SharedBatch batch = makeBatch(1);
  Engine engine = start();
  takeStep(engine, batch);
  engine.exportModel(folder);
  std::unique_ptr<WeightSource> tuned =
      openPretrained(plan, folder, /*seed=*/0, /*needsGradients=*/false);
  Engine loaded(plan, *world, *tuned, {.trains = false, .threads = 1});
  EXPECT_EQ(loaded.forward(batch).loss().mean(),
            engine.forward(batch).loss().mean());
}

TEST_F(EngineTest, AStopDropsTheUnfinishedStep) {
  SharedBatch batch = makeBatch(3);
  int polls = 0;
  Engine stopped = start({.isStopRequested = [&] { return ++polls == 2; }});
  EXPECT_THAT([&] { stopped.forwardBackward(batch); },
              refusesWith("stopped on request"));
  Engine plain = start();
  EXPECT_EQ(takeStep(stopped, batch).gradNorm, takeStep(plain, batch).gradNorm);
}

TEST_F(EngineTest, RefusesCallsOutOfOrder) {
  SharedBatch batch = makeBatch(1);
  Engine engine = start();
  EXPECT_THAT([&] { engine.update({}); }, refusesWith("gradients of a step"));
  EXPECT_THAT([&] { readGradients(engine); }, refusesWith("after an update"));
  engine.forwardBackward(batch);
  EXPECT_THAT([&] { engine.forwardBackward(batch); },
              refusesWith("has had no update"));
  EXPECT_THAT([&] { engine.accumulate(batch); },
              refusesWith("has had no update"));
  EXPECT_THAT([&] { start({.trains = false}).forwardBackward(batch); },
              refusesWith("only to evaluate"));
}

} // namespace
} // namespace sprun
