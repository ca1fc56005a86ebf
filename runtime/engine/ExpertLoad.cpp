#include "engine/ExpertLoad.h"

#include "schema/Contract.h"

#include <numeric>

namespace sprun {

/// The largest sum of a run of `length` counts, over the mean of those sums.
static double findBusiest(std::span<const float> counts, size_t length) {
  double total = 0, most = 0;
  for (size_t start = 0; start < counts.size(); start += length) {
    std::span<const float> run = counts.subspan(start, length);
    double sum = std::accumulate(run.begin(), run.end(), 0.0);
    total += sum;
    most = std::max(most, sum);
  }
  double mean =
      total * static_cast<double>(length) / static_cast<double>(counts.size());
  return total > 0 ? most / mean : 1;
}

std::optional<ExpertLoad> readExpertLoad(const Plan &plan, Executor &executor) {
  std::optional<ExpertLoad> load;
  for (const Output &output :
       findNamed(plan.programs, programs::update)->outputs) {
    if (!output.name.starts_with(outputs::expertCounts))
      continue;
    const View &view = *output.shard->view;
    std::vector<float> counts(elementCount(view.shape));
    executor.read(view, counts);
    ExpertLoad worst = load.value_or(ExpertLoad());
    size_t perRank = view.shape[2], experts = view.shape[1] * perRank;
    for (size_t start = 0; start < counts.size(); start += experts) {
      std::span<const float> layer = std::span(counts).subspan(start, experts);
      worst = {std::max(worst.busiestExpert, findBusiest(layer, 1)),
               std::max(worst.busiestRank, findBusiest(layer, perRank))};
    }
    load = worst;
  }
  return load;
}

} // namespace sprun
