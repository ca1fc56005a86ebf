#include "Accesses.h"
#include "DeviceOption.h"
#include "spcc/Cost/CostModel.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include <deque>

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_FILLWAITSPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

/// A delayed GEMM keeps its operands alive, so only about a layer's are
/// delayed.
constexpr size_t mostCandidates = 6;

class Rehearsal {
public:
  Rehearsal(ProgramOp program, CostModel &costs, bool keepsLaunches)
      : ops(llvm::to_vector(program.getOps<InstructionOpInterface>())),
        deadlines(findDeadlines(ops)),
        durations(llvm::map_to_vector(
            ops,
            [&](InstructionOpInterface op) { return costs.secondsOf(op); })),
        shortestWait(costs.getLongestLatency()), keepsLaunches(keepsLaunches) {}

  void run() {
    for (size_t index = 0; index < ops.size(); ++index) {
      if (isa<CollectiveOp>(ops[index])) {
        send(index);
        continue;
      }
      awaitCollectives(index);
      auto launch = dyn_cast<LaunchOp>(*ops[index]);
      if (!launch)
        continue;
      // A candidate's time counts only where it fills a wait.
      if (keepsLaunches || !launch.getDeferrable())
        clock += durations[index];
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
                     durations[next]});
  }

  void awaitCollectives(size_t index) {
    double finish = clock;
    for (const Flight &flight : flights)
      if (deadlines[flight.index] <= index)
        finish = std::max(finish, flight.finish);
    llvm::erase_if(candidates,
                   [&](size_t own) { return deadlines[own] < index; });
    while (clock + shortestWait < finish && !candidates.empty())
      fill(index, finish - clock);
    clock = std::max(clock, finish);
    while (!flights.empty() && flights.front().finish <= clock)
      flights.pop_front();
  }

  /// Takes the shortest candidate that is long enough, or else the longest.
  void fill(size_t waiter, double seconds) {
    auto best = std::ranges::min_element(candidates, {}, [&](size_t own) {
      double spare = durations[own] - seconds;
      return std::pair(spare < 0, std::abs(spare));
    });
    ops[*best]->moveBefore(ops[waiter]);
    clock += durations[*best];
    candidates.erase(best);
  }

  SmallVector<InstructionOpInterface> ops;
  SmallVector<size_t> deadlines;
  SmallVector<double> durations;
  /// A wait that is shorter than this is not worth filling.
  double shortestWait;
  bool keepsLaunches;
  double clock = 0;
  std::deque<Flight> flights;
  std::deque<size_t> candidates;
};

struct FillWaits : impl::FillWaitsPassBase<FillWaits> {
  using Base::Base;

  LogicalResult initialize(MLIRContext *context) override {
    return findHardware(hardware, device, context);
  }

  void runOnOperation() override {
    if (failed(requireUnrolled(getOperation())))
      return signalPassFailure();
    // A collective between nodes fits into no gap between the others. At its
    // true cost it would give way until the program's end, where none of it is
    // hidden. Costed as if within a node, it takes the first large gap.
    Hardware oneNode = *hardware;
    oneNode.devicesPerNode = INT64_MAX;
    CostModel costs(getOperation(), oneNode);
    for (auto program : getOperation().getOps<ProgramOp>())
      if (!program.getOps<CollectiveOp>().empty())
        Rehearsal(program, costs, keepsLaunches).run();
  }

  std::optional<Hardware> hardware;
};

} // namespace

std::unique_ptr<Pass> createFillWaitsPass(const Hardware &hardware,
                                          bool keepsLaunches) {
  auto pass = std::make_unique<FillWaits>(
      FillWaitsPassOptions{.keepsLaunches = keepsLaunches});
  pass->hardware = hardware;
  return pass;
}

} // namespace spcc::plan
