// How evenly a step's tokens were spread over a model's experts.

#ifndef SPRUN_ENGINE_EXPERTLOAD_H
#define SPRUN_ENGINE_EXPERTLOAD_H

#include "exec/Executor.h"

#include <optional>

namespace sprun {

/// Each is a count of tokens over the mean, in the layer where that is highest.
struct ExpertLoad {
  double busiestExpert = 1, busiestRank = 1;
};

/// From the update that has just run. Nothing if the plan has no experts.
std::optional<ExpertLoad> readExpertLoad(const Plan &plan, Executor &executor);

} // namespace sprun

#endif // SPRUN_ENGINE_EXPERTLOAD_H
