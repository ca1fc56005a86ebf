#include "engine/Engine.h"

#include "engine/Device.h"
#include "engine/TokenScores.h"
#include "exec/Shards.h"
#include "model/Reference.h"
#include "support/Text.h"

namespace sprun {

Engine::Engine(const Plan &plan, World &world, const WeightSource &weights,
               EngineSettings given)
    : plan(plan), world(world), shape(plan), weights(weights),
      settings(std::move(given)), mesh(plan),
      device(openDevice(plan, world, settings.threads, settings.trains,
                        settings.usesCopyEngines)),
      training(makeFeeder(programs::microBatch)),
      evaluation(makeFeeder(programs::evaluate)),
      writer(plan, weights, *device, world) {
  bool freezes = findNamed(plan.programs, programs::freezeWeights) != nullptr;
  const WeightSource *reference = freezes ? settings.reference : nullptr;
  load(reference ? *reference : weights);
  if (freezes)
    device->run(programs::freezeWeights);
  if (reference)
    load(weights);
  if (plan.model->reference == Reference::FrozenCopy &&
      (reference || !weights.adapter.empty()))
    referenceRecord = describeReference(reference ? *reference : weights);
  if (settings.trains)
    device->run(programs::resetOptimizer);
}

void Engine::load(const WeightSource &source) {
  // Under ZeRO the program has collectives, so all ranks must reach it or none.
  together(world, "the loading of the weights",
           [&] { loadWeights(plan, source, *device, world.rank()); });
  device->run(programs::loadWeights);
}

Feeder Engine::makeFeeder(std::string_view program) {
  auto pause = [this, program](const Instruction &next) {
    if (settings.isStopRequested &&
        world.vote(settings.isStopRequested(),
                   fmt::format("the vote on stopping before {} ({})",
                               printable(next.location), program))) {
      openStep.reset();
      throw SharedError(ExitStatus::Stopped, "stopped on request");
    }
  };
  return {plan, *device, program, world.rank(), settings.loss, pause};
}

int64_t Engine::countTerms(const DataCounts &totals) const {
  return std::max<int64_t>(countUnits(totals, plan.metrics.front().mean_over),
                           1);
}

/// This is where the loss is normalised: the device only sums.
WeightedBatch Engine::weigh(const SharedBatch &batch) const {
  if (!batch)
    return {};
  return {batch, 1 / static_cast<float>(countTerms(batch->totals))};
}

Metrics Engine::forward(const SharedBatch &batch, const SharedBatch &next,
                        std::vector<RecordScore> *scores) {
  if (!batch)
    return Metrics(plan);
  hasGradients = false;
  if (std::exchange(areWeightsStale, false))
    device->run(programs::loadWeights);
  training.forgetSent();
  Metrics metrics(plan, batch->totals);
  evaluation.run(
      weigh(batch), weigh(next), {},
      [&](const MicroBatch &rows, std::span<const TargetRun> targets) {
        metrics.addOutputs(*device, programs::evaluate);
        if (scores)
          gatherScores(rows, *scores);
        if (scores && settings.scoresTokens)
          gatherTokenScores(targets, settings.loss.topK, mesh, *device, world,
                            *scores);
      });
  gathered.answerEndings.merge(batch->answerEndings());
  return metrics;
}

void Engine::gatherScores(const MicroBatch &rows,
                          std::vector<RecordScore> &scores) {
  // Only the root gets the values.
  std::span<const Row> seen(rows.data(), world.isRoot() ? rows.size() : 0);
  for (const Row &row : seen) {
    for (const Sequence &sequence : row) {
      scores.resize(std::max<size_t>(scores.size(), sequence.record + 1));
      scores[sequence.record].targets += sequence.targets;
    }
  }
  std::vector<float> slots(seen.size() * shape.rowLength);
  for (const std::string &name : plan.scores) {
    gatherToRoot(*device->findOutput(programs::evaluate, name), mesh, *device,
                 world, [&](int64_t start, std::span<const float> values) {
                   std::ranges::copy(values, &slots[start]);
                 });
    for (size_t row = 0; row < seen.size(); ++row) {
      const float *next = &slots[row * shape.rowLength];
      for (const Sequence &sequence : seen[row]) {
        std::vector<float> &own = scores[sequence.record].slots[name];
        own.insert(own.end(), next, next + sequence.slots());
        next += sequence.slots();
      }
    }
  }
}

void Engine::addToStep(const SharedBatch &batch, const SharedBatch &next,
                       bool isWhole) {
  if (!batch)
    return;
  if (!settings.trains)
    throw SharedError(failure("this engine was started only to evaluate"));
  if (openStep && (isWhole || openStep->isWhole))
    throw SharedError(failure("the step before has had no update"));
  bool isFirst = !openStep;
  if (isFirst) {
    hasGradients = false;
    openStep = {isWhole, weigh(batch).weight};
    device->run(programs::beginStep);
  }
  double operations =
      training.run({batch, openStep->weight}, weigh(next), {isFirst, isWhole});
  openStep->totals += batch->totals;
  openStep->operations += operations;
  openStep->answerEndings.merge(batch->answerEndings());
}

void Engine::forwardBackward(const SharedBatch &batch,
                             const SharedBatch &next) {
  addToStep(batch, next, /*isWhole=*/true);
}

void Engine::accumulate(const SharedBatch &part) {
  addToStep(part, nullptr, /*isWhole=*/false);
}

/// All parts were weighted as the first, since the step's count was not known.
void Engine::finishParts(const OpenStep &step) {
  device->runLastCollectives(programs::microBatch);
  if (float weight = 1 / static_cast<float>(countTerms(step.totals));
      weight != step.weight)
    device->scaleSums(double{weight} / step.weight);
}

StepResult Engine::update(const UpdateSettings &optimizer) {
  if (!openStep)
    throw SharedError(failure("an update needs the gradients of a step"));
  OpenStep step = *std::exchange(openStep, std::nullopt);
  if (!step.isWhole)
    finishParts(step);

  // Adam's bias correction counts only the updates that were applied.
  std::vector<float> values =
      encodeSettings(plan, optimizer, steps + 1 - gathered.skippedUpdates);
  device->write(*findInput(plan, Role::Optimizer)->shard->view,
                std::as_bytes(std::span(values)));
  device->run(programs::update);
  areWeightsStale = hasGradients = true;
  training.sendAhead();

  StepResult result{++steps,
                    step.totals,
                    Metrics(plan, step.totals),
                    device->readScalar(programs::update, outputs::gradNorm),
                    step.operations,
                    readExpertLoad(plan, *device)};
  result.metrics.addOutputs(*device, programs::update);
  gathered.skippedUpdates += result.isSkipped();
  gathered.skippedInARow = result.isSkipped() ? gathered.skippedInARow + 1 : 0;
  gathered.answerEndings.merge(step.answerEndings);
  return result;
}

const Shard &Engine::findGradient(const Parameter &parameter) const {
  if (!hasGradients)
    throw SharedError(failure("gradients can be read only after an update"));
  return *device->findOutput(programs::update,
                             stateName(states::gradient, parameter));
}

void Engine::readGradient(const Parameter &parameter, const RunSink &sink) {
  gatherToRoot(findGradient(parameter), mesh, *device, world, sink);
}

void Engine::exportGradients(const Path &file) {
  writeGradients(plan, world, file,
                 [&](const Parameter &parameter, const Stretch &stretch,
                     std::span<float> values) {
                   gatherStretch(findGradient(parameter), mesh, *device, world,
                                 stretch, values);
                 });
}

void Engine::exportModel(const Path &folder, const ExportSettings &how) {
  auto trained = [&](const Parameter &parameter, const Stretch &stretch,
                     std::span<float> values) {
    gatherStretch(*parameter.master, mesh, *device, world, stretch, values);
  };
  Exporter(plan, weights, how, settings.notify)
      .write(world, folder, trained, {gathered.answerEndings, referenceRecord});
}

void Engine::save(const SaveSettings &where, const Json &runSettings) {
  writer.save({.step = steps,
               .tally = gathered,
               .settings = runSettings,
               .reference = referenceRecord},
              where);
}

void Engine::restore(const Checkpoint &checkpoint) {
  checkParameters(checkpoint, plan);
  restoreCheckpoint(checkpoint, plan, *device, world);
  steps = checkpoint.manifest.step;
  gathered = checkpoint.manifest.tally;
  openStep.reset();
  areWeightsStale = hasGradients = false;
}

} // namespace sprun
