// A plan's parameters, by the checkpoint's tensors that they are parts of.

#ifndef SPRUN_PLAN_STOREDTENSORS_H
#define SPRUN_PLAN_STOREDTENSORS_H

#include "plan/Plan.h"

#include <map>

namespace sprun {

/// The parts of one tensor, in the plan's order. They agree on all but their
/// start and their shard.
using Parts = std::vector<const Parameter *>;

std::map<std::string, Parts> groupByTensor(const Plan &plan);

/// LoRA's two matrices for one tensor: A is [rank, in], and B is [out, rank].
/// For experts, they are [experts × rank, in] and [out, rank × experts].
struct Adapter {
  Parts down, up;
};

/// By the name of the tensor that they adapt.
std::map<std::string, Adapter> findAdapters(const Plan &plan);

/// Throws unless each tensor's parts agree and fill it, and its adapter fits
/// it.
void checkStoredTensors(const Plan &plan);

} // namespace sprun

#endif // SPRUN_PLAN_STOREDTENSORS_H
