#include "train/PairMetrics.h"

#include "plan/TrainingContract.h"
#include "train/RunFolder.h"

#include <cmath>

namespace sprun {

void PairMetrics::add(Executor &executor, std::string_view program,
                      int64_t count) {
  if (count == 0)
    return;
  auto total = [&](std::string_view mean) {
    return static_cast<double>(count) * executor.readScalar(program, mean);
  };
  pairs += count;
  correct += std::llround(total(outputs::accuracy));
  summedMargin += total(outputs::margin);
}

std::string PairMetrics::fields() const {
  if (pairs == 0)
    return "";
  auto count = static_cast<double>(pairs);
  return fmt::format(R"(, "pairs": {}, "accuracy": {}, "margin": {})", pairs,
                     jsonNumber(static_cast<double>(correct) / count),
                     jsonNumber(summedMargin / count));
}

std::string PairMetrics::describe() const {
  if (pairs == 0)
    return "";
  auto count = static_cast<double>(pairs);
  return fmt::format("  accuracy {:.3f}  margin {:.3f}",
                     static_cast<double>(correct) / count,
                     summedMargin / count);
}

} // namespace sprun
