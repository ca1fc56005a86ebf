#include "train/OperationCounter.h"

#include "plan/Work.h"

namespace sprun {

OperationCounter::OperationCounter(const Plan &plan, std::string_view program) {
  for (const Instruction &instruction :
       findNamed(plan.programs, program)->instructions) {
    const Launch *launch = instruction.action.AsLaunch();
    if (!launch)
      continue;
    if (launch->kernel == "matmul")
      byLeastTargets[instruction.min_targets] += workOf(*launch, plan);
    else if (double operations = operationsPerPair(*launch); operations > 0)
      perPairByWindow[windowOf(*launch, plan)] += operations;
  }
}

double OperationCounter::count(const BatchBuilder &batch,
                               int64_t targets) const {
  double total = 0;
  for (auto [least, operations] : byLeastTargets)
    total += targets >= least ? operations : 0;
  for (auto [window, operations] : perPairByWindow)
    total += operations * static_cast<double>(batch.countVisiblePairs(window));
  return total;
}

} // namespace sprun
