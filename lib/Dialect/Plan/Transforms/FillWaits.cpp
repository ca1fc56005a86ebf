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

/// If so, whatever must stay after `earlier` must also stay after `later`.
bool overwritesAll(InstructionOpInterface later,
                   InstructionOpInterface earlier) {
  Access written(later.getWrites().front(), /*isWrite=*/true);
  return llvm::all_of(getAccesses(earlier), [&](const Access &access) {
    return access.buffer == written.buffer && written.first <= access.first &&
           access.end <= written.end;
  });
}

class Rehearsal {
public:
  Rehearsal(ProgramOp program, CostModel &costs, CostModel &oneNode,
            bool keepsLaunches)
      : ops(llvm::to_vector(program.getOps<InstructionOpInterface>())),
        deadlines(findDeadlines(ops)), dependents(deadlines),
        durations(llvm::map_to_vector(
            ops,
            [&](InstructionOpInterface op) { return costs.secondsOf(op); })),
        readyAt(ops.size() + 1), costs(costs), oneNode(oneNode),
        shortestWait(costs.getLongestLatency()), keepsLaunches(keepsLaunches) {}

  void run() {
    deferWithFollowers();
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
    Stream stream;
    double start, finish;
  };

  Stream streamOf(size_t index) {
    return costs.streamOf(cast<CollectiveOp>(*ops[index]));
  }

  /// A collective that one on the other stream goes on from, as with a sum over
  /// dp and then over tp, is needed no sooner than that. They give way
  /// together.
  void deferWithFollowers() {
    for (size_t index = ops.size(); index-- > 0;)
      if (size_t next = dependents[index];
          next < ops.size() && isa<CollectiveOp>(ops[index]) &&
          isa<CollectiveOp>(ops[next]) && streamOf(index) != streamOf(next) &&
          overwritesAll(ops[next], ops[index]))
        deadlines[index] = deadlines[next];
  }

  /// Whether a collective that is sent now would wait for `flight`. On another
  /// stream, it waits only for the flight's start.
  bool isInTheWay(const Flight &flight, Stream stream) {
    if (flight.stream != stream)
      return flight.start > clock;
    // A collective between nodes fits into no gap between others of its kind.
    // At its true cost it would give way until the program's end, where none of
    // it is hidden. Costed as if within a node, it takes the first large gap.
    return flight.start + oneNode.secondsOf(ops[flight.index]) > clock;
  }

  void send(size_t index) {
    Stream stream = streamOf(index);
    SmallVector<size_t> order;
    for (size_t place = flights.size(); place-- > 0;) {
      size_t other = flights[place].index;
      if (!isInTheWay(flights[place], stream))
        continue;
      if (deadlines[other] <= deadlines[index])
        break;
      order.push_back(other);
      ops[other]->moveAfter(ops[index]);
      flights.erase(flights.begin() + place);
    }
    order.push_back(index);

    llvm::SmallDenseMap<Stream, double> freeAt;
    for (const Flight &flight : flights)
      freeAt[flight.stream] = flight.finish;
    double start = std::max(clock, flights.empty() ? 0 : flights.back().start);
    for (size_t next : llvm::reverse(order)) {
      stream = streamOf(next);
      start = std::max({start, freeAt[stream], readyAt[next]});
      double finish = freeAt[stream] = start + durations[next];
      readyAt[dependents[next]] = std::max(readyAt[dependents[next]], finish);
      flights.push_back({next, stream, start, finish});
    }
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
    llvm::erase_if(
        flights, [&](const Flight &flight) { return flight.finish <= clock; });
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
  /// By when each op is needed, and the first op that must stay after it.
  SmallVector<size_t> deadlines, dependents;
  SmallVector<double> durations;
  /// For a collective, when those that it depends on finish.
  SmallVector<double> readyAt;
  CostModel &costs, &oneNode;
  /// A wait that is shorter than this is not worth filling.
  double shortestWait;
  bool keepsLaunches;
  double clock = 0;
  /// In the program's order, which is also the order in which they start.
  SmallVector<Flight> flights;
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
    Hardware withoutNetwork = *hardware;
    withoutNetwork.devicesPerNode = INT64_MAX;
    CostModel costs(getOperation(), *hardware),
        oneNode(getOperation(), withoutNetwork);
    for (auto program : getOperation().getOps<ProgramOp>())
      if (!program.getOps<CollectiveOp>().empty())
        Rehearsal(program, costs, oneNode, keepsLaunches).run();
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
