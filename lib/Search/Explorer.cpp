#include "Explorer.h"

#include "Gathering.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;

namespace spcc {

/// The other programs need less memory than a step, and none of its time.
static void keepOnlyStep(ModuleOp module) {
  using namespace sprun::programs;
  for (auto program :
       llvm::make_early_inc_range(module.getOps<graph::ProgramOp>()))
    if (std::string_view name = program.getSymName();
        name != beginStep && name != microBatch && name != update)
      program.erase();
}

Outcome Explorer::explore(Candidate candidate, double fastest) const {
  Outcome outcome = compile(std::move(candidate));
  if (outcome.fitting)
    keepGathered(graph, request, fastest, outcome);
  return outcome;
}

Outcome Explorer::compile(Candidate candidate) const {
  const PipelineOptions &options = candidate.options;
  Outcome outcome;
  // Unless overlap was asked for, the job can do without it.
  if (!request.overlap)
    outcome.fitting = candidate.withoutOverlap;

  OwningOpRef<ModuleOp> module = ModuleOp(graph).clone();
  auto run = [&](StringRef first, StringRef last) {
    return succeeded(applyStages(*module, options, request.hardware, first,
                                 last, /*verifies=*/false));
  };
  outcome.divides = run("graph", "specialise");
  if (!outcome.divides || !run("annotate", "differentiate"))
    return outcome;
  // Such a module is only measured, and never becomes the plan.
  if (options.overlap != chooseOverlap(options, request))
    keepOnlyStep(*module);
  if (!run("recompute", "fuse"))
    return outcome;
  MemoryFloor floor(*module);
  if (floor.total() > request.budget) {
    descend(candidate, floor.total(), floor, outcome);
    return outcome;
  }
  if (!run("localise", getStageNames().back()))
    return outcome;

  Trial trial = assess(*module, options, request);
  if (options.overlap == 0) {
    SpeedCeiling ceiling(*module, options, request);
    candidate.ceiling = ceiling.ownStage;
    candidate.leastBytes = floor.total();
    branchIntoStages(candidate, ceiling.lowerStages, outcome);
  } else {
    candidate.ceiling = findCeilingWithKept(trial, request);
    if (outcome.fitting &&
        outcome.fitting->step.tokensPerSecond >= trial.step.tokensPerSecond)
      return outcome;
  }
  if (int64_t bytes = trial.bytes; bytes > request.budget)
    descend(candidate, bytes, floor, outcome);
  else
    accept(candidate, std::move(trial), std::move(module), outcome);
  return outcome;
}

/// A lower stage holds more state, so it needs at least the recomputation that
/// this one has come to.
void Explorer::branchIntoStages(Candidate &candidate, double ceiling,
                                Outcome &outcome) const {
  if (!std::exchange(candidate.hasLowerStages, false))
    return;
  Candidate lower{ladder.restart(candidate.options), ceiling,
                  candidate.leastBytes};
  while (lower.options.zero-- > 0)
    outcome.next.push_back(lower);
}

/// Overlap makes a compilation much slower, so it is a step of its own, which
/// most candidates never take.
void Explorer::accept(Candidate candidate, Trial trial,
                      OwningOpRef<ModuleOp> module, Outcome &outcome) const {
  int64_t chunks = chooseOverlap(trial.options, request);
  if (trial.options.overlap != chunks) {
    candidate.options.overlap = chunks;
    candidate.leastBytes = trial.bytes;
    candidate.withoutOverlap = std::move(trial);
    outcome.next.push_back(std::move(candidate));
    return;
  }
  if (candidate.withoutOverlap) {
    trial.withoutOverlap = candidate.withoutOverlap->step;
  } else if (std::exchange(candidate.options.overlap, 0) > 0) {
    OwningOpRef<ModuleOp> plain =
        runStages(graph, candidate.options, request.hardware,
                  getStageNames().back(), /*verifies=*/false);
    if (plain)
      trial.withoutOverlap = assess(*plain, candidate.options, request).step;
  }
  outcome.fitting = std::move(trial);
  outcome.module = std::move(module);
}

/// Overlap stays on if it is what did not fit: it may be worth more than the
/// recomputation that makes room for it.
void Explorer::descend(Candidate candidate, int64_t bytes,
                       const MemoryFloor &floor, Outcome &outcome) const {
  candidate.withoutOverlap.reset();
  candidate.leastBytes = floor.state;
  std::optional<PipelineOptions> leaner = ladder.descend(
      candidate.options, bytes - request.budget, floor.attention);
  if (leaner && floor.state < request.budget) {
    candidate.options = *leaner;
    outcome.next.push_back(std::move(candidate));
    return;
  }
  if (floor.total() >= request.budget)
    candidate.options = ladder.skipToBottom(candidate.options);
  outcome.miss = {std::move(candidate), floor};
}

} // namespace spcc
