// Finds the sums of gradients, and places their stages. NarrowSum.cpp builds
// the ops.

#include "Accesses.h"
#include "NarrowSum.h"
#include "Views.h"
#include "spcc/Cost/CostModel.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include <list>

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_NARROWGRADIENTSPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

bool isSumInF32(Operation *op) {
  auto collective = dyn_cast<CollectiveOp>(op);
  return collective &&
         (collective.getKind() == CollectiveKind::ReduceScatter ||
          collective.getKind() == CollectiveKind::AllReduce) &&
         getViewOp(collective.getSend()).getLayout().getElementType().isF32();
}

int64_t countSent(CollectiveOp op) {
  return getViewOp(op.getSend()).getLayout().getNumElements();
}

/// Follows the matrices' gradients back from AdamW, through sums and copies.
DenseSet<Operation *> findGradientSums(ModuleOp module) {
  DenseSet<Value> gradients;
  DenseSet<Operation *> sums;
  for (StringRef name :
       {sprun::programs::update, sprun::programs::microBatch}) {
    ProgramOp program = findProgram(module, name);
    if (!program)
      continue;
    auto ops = llvm::to_vector(program.getOps<InstructionOpInterface>());
    for (InstructionOpInterface op : llvm::reverse(ops)) {
      if (auto step = matchLaunch<kernels::AdamW>(op); step && step->decay)
        gradients.insert(step->gradient.getBuffer());
      bool isSum = isSumInF32(op);
      if ((!isSum && !matchLaunch<kernels::Add>(op) &&
           !matchLaunch<kernels::Copy>(op)) ||
          !gradients.contains(getViewOp(op.getWrites()[0]).getBuffer()))
        continue;
      for (Value view : op.getReads())
        gradients.insert(getViewOp(view).getBuffer());
      if (isSum)
        sums.insert(op);
    }
  }
  return sums;
}

/// A gradient on its way. It has several sums if it is summed within a node and
/// then between nodes, for example.
struct Journey {
  bool conflictsWith(ArrayRef<Access> others) const {
    return llvm::any_of(accesses, [&](const Access &own) {
      return llvm::any_of(others, [&](const Access &other) {
        return own.conflictsWith(other);
      });
    });
  }

  std::list<NarrowSum> sums;
  /// Of the stages that are still to be built.
  SmallVector<Access> accesses;
  int64_t elements = 0;
  /// When the next stage will not have to wait.
  double due = 0;
};

class Narrower {
public:
  Narrower(ProgramOp program, CostModel &costs, SumKernels &kernels,
           int64_t mostInFlight)
      : program(program), builder(program), costs(costs), sumKernels(kernels),
        mostInFlight(mostInFlight) {}

  void run(const DenseSet<Operation *> &sums) {
    for (auto op : llvm::to_vector(program.getOps<InstructionOpInterface>())) {
      builder.setInsertionPoint(op);
      for (Journey &journey : journeys)
        if (journey.due <= clock)
          advance(journey);
      if (sums.contains(op))
        start(cast<CollectiveOp>(*op));
      else
        pass(op);
      journeys.remove_if([](const Journey &own) { return own.sums.empty(); });
    }
    builder.setInsertionPointToEnd(program.getBody());
    while (llvm::any_of(journeys,
                        [](const Journey &own) { return !own.sums.empty(); }))
      for (Journey &journey : journeys)
        advance(journey);
  }

private:
  void pass(InstructionOpInterface op) {
    if (!journeys.empty())
      if (Journey *needed = finishAllButLastConflict(op))
        finish(*needed);
    if (auto collective = dyn_cast<CollectiveOp>(*op))
      predictEnd(collective);
    else if (isa<LaunchOp>(op))
      clock += costs.secondsOf(op);
  }

  void start(CollectiveOp op) {
    if (Journey *earlier = finishAllButLastConflict(op)) {
      earlier->sums.emplace_back(op, builder, sumKernels);
      earlier->accesses.append(getAccesses(op));
      return;
    }
    for (Journey &oldest : journeys)
      if (inFlight + countSent(op) > mostInFlight)
        finish(oldest);
    Journey &journey = journeys.emplace_back();
    journey.sums.emplace_back(op, builder, sumKernels);
    journey.accesses.emplace_back(op.getReceive(), /*isWrite=*/true);
    inFlight += journey.elements = countSent(op);
    advance(journey);
  }

  Journey *finishAllButLastConflict(InstructionOpInterface op) {
    SmallVector<Access> accesses = getAccesses(op);
    Journey *last = nullptr;
    for (Journey &journey : journeys)
      if (!journey.sums.empty() && journey.conflictsWith(accesses))
        if (Journey *before = std::exchange(last, &journey))
          finish(*before);
    return last;
  }

  /// Builds up to the journey's next collective, or to its end.
  void advance(Journey &journey) {
    for (; !journey.sums.empty(); journey.sums.pop_front()) {
      if (CollectiveOp sent = journey.sums.front().buildStage()) {
        // The margin is for a link that is slower than predicted.
        journey.due = predictEnd(sent) + costs.secondsOf(sent);
        return;
      }
    }
    inFlight -= std::exchange(journey.elements, 0);
  }

  void finish(Journey &journey) {
    while (!journey.sums.empty())
      advance(journey);
  }

  double predictEnd(CollectiveOp op) {
    double &end = freeAt[costs.streamOf(op)];
    return end = std::max(end, clock) + costs.secondsOf(op);
  }

  ProgramOp program;
  OpBuilder builder;
  CostModel &costs;
  SumKernels &sumKernels;
  /// In elements.
  int64_t mostInFlight, inFlight = 0;
  /// The oldest first.
  std::list<Journey> journeys;
  double clock = 0;
  llvm::SmallDenseMap<Stream, double> freeAt;
};

struct NarrowGradients : impl::NarrowGradientsPassBase<NarrowGradients> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireUnrolled(module)))
      return signalPassFailure();
    DenseSet<Operation *> sums = findGradientSums(module);
    int64_t mostInFlight = leastWindow;
    for (Operation *sum : sums)
      mostInFlight =
          std::max(mostInFlight, 2 * countSent(cast<CollectiveOp>(sum)));
    CostModel costs(module, hardware);
    SumKernels kernels(module);
    for (auto program : module.getOps<ProgramOp>())
      Narrower(program, costs, kernels, mostInFlight).run(sums);
    llvm::for_each(sums, eraseWithViews);
  }

  Hardware hardware = Hardware::find("h100");
};

} // namespace

std::unique_ptr<Pass> createNarrowGradientsPass(const Hardware &hardware) {
  auto pass = std::make_unique<NarrowGradients>();
  pass->hardware = hardware;
  return pass;
}

} // namespace spcc::plan
