#ifndef SPRUN_PLAN_PLANSTRUCTURE_H
#define SPRUN_PLAN_PLANSTRUCTURE_H

#include <cstdint>
#include <span>

namespace sprun {

/// Whether a FlatBuffer is safe to unpack as a plan, and in time and memory
/// that are in proportion to its size.
bool isWellFormedPlan(std::span<const uint8_t> buffer);

} // namespace sprun

#endif // SPRUN_PLAN_PLANSTRUCTURE_H
