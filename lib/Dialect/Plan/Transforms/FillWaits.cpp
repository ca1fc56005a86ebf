// Plays a program with rough costs, and finds where the compute stream would
// wait for a collective. Two things are then delayed, neither past an op that
// must stay after it:
//
// - The GEMM of a weight's gradient, which nothing needs for long, fills a
// wait.
// - A collective that is needed late, such as ZeRO's gather for the next layer,
//   gives way to one that is needed soon.

#include "Accesses.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include <deque>

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_FILLWAITSPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

// Only ratios matter here, and these are a node of H100s'. The cost model,
// which knows the real device, needs a finished plan.
constexpr double operationRate = 7e14, memoryRate = 2.4e12, linkRate = 4e11,
                 linkLatency = 1.5e-5;

/// A delayed GEMM keeps its operands alive, so only about a layer's are.
constexpr size_t mostCandidates = 6;

double estimateSeconds(InstructionOpInterface op) {
  auto sizeOf = [](ViewOp view) {
    return static_cast<double>(view.getLayout().getNumElements());
  };
  double bytes = 0, largest = 0;
  for (Value view : op->getOperands()) {
    auto own = static_cast<double>(getViewOp(view).getBytes());
    bytes += own;
    largest = std::max(largest, own);
  }
  auto launch = dyn_cast<LaunchOp>(*op);
  if (!launch)
    return isa<CollectiveOp>(op) ? linkLatency + largest / linkRate : 0;
  // Causal attention's forward pass has as many operations as this GEMM.
  for (auto [left, right] : {std::pair("a", "c"), {"q", "k"}})
    if (ViewOp rows = findArgument(launch, left),
        columns = findArgument(launch, right);
        rows && columns)
      return 2 * sizeOf(rows) *
             static_cast<double>(columns.getLayout().getDimSize(1)) /
             operationRate;
  return bytes / memoryRate;
}

/// Those of the loss's tiles may be skipped, and so cannot be relied on.
bool isWeightGradient(InstructionOpInterface op) {
  auto launch = dyn_cast<LaunchOp>(*op);
  return launch && launch.getKernel() == "matmul" &&
         launch.getMinTargets() == 0 &&
         findArgument(launch, "c").getLayout().getElementType().isF32() &&
         !findArgument(launch, "a").isDense();
}

class Rehearsal {
public:
  Rehearsal(ProgramOp program, bool keepsLaunches)
      : ops(llvm::to_vector(program.getOps<InstructionOpInterface>())),
        deadlines(findDeadlines(ops)), keepsLaunches(keepsLaunches) {}

  void run() {
    for (size_t index = 0; index < ops.size(); ++index) {
      if (isa<CollectiveOp>(ops[index])) {
        send(index);
        continue;
      }
      awaitCollectives(index);
      // A candidate's time counts only where it fills a wait.
      if (keepsLaunches || !isWeightGradient(ops[index]))
        clock += estimateSeconds(ops[index]);
      else if (candidates.push_back(index); candidates.size() > mostCandidates)
        candidates.pop_front();
    }
  }

private:
  struct Flight {
    size_t index;
    double finish;
  };

  void send(size_t index) {
    SmallVector<size_t> order;
    for (; !flights.empty() && flights.back().finish > clock &&
           deadlines[flights.back().index] > deadlines[index];
         flights.pop_back()) {
      order.push_back(flights.back().index);
      ops[order.back()]->moveAfter(ops[index]);
    }
    order.push_back(index);
    for (size_t next : llvm::reverse(order))
      flights.push_back(
          {next, std::max(clock, flights.empty() ? 0 : flights.back().finish) +
                     estimateSeconds(ops[next])});
  }

  void awaitCollectives(size_t index) {
    double finish = clock;
    for (const Flight &flight : flights)
      if (deadlines[flight.index] <= index)
        finish = std::max(finish, flight.finish);
    llvm::erase_if(candidates,
                   [&](size_t own) { return deadlines[own] < index; });
    while (clock + linkLatency < finish && !candidates.empty())
      fill(index, finish - clock);
    clock = std::max(clock, finish);
    while (!flights.empty() && flights.front().finish <= clock)
      flights.pop_front();
  }

  /// Takes the shortest that is long enough, or else the longest.
  void fill(size_t waiter, double seconds) {
    auto best = std::ranges::min_element(candidates, {}, [&](size_t own) {
      double spare = estimateSeconds(ops[own]) - seconds;
      return std::pair(spare < 0, std::abs(spare));
    });
    ops[*best]->moveBefore(ops[waiter]);
    clock += estimateSeconds(ops[*best]);
    candidates.erase(best);
  }

  SmallVector<InstructionOpInterface> ops;
  SmallVector<size_t> deadlines;
  bool keepsLaunches;
  double clock = 0;
  std::deque<Flight> flights;
  std::deque<size_t> candidates;
};

struct FillWaits : impl::FillWaitsPassBase<FillWaits> {
  using Base::Base;

  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>())
      Rehearsal(program, keepsLaunches).run();
  }
};

} // namespace
} // namespace spcc::plan
