// A plan in memory: the objects that FlatBuffers generates from plan.fbs.

#ifndef SPRUN_PLAN_PLAN_H
#define SPRUN_PLAN_PLAN_H

#include "schema/Target.h"
#include "schema/plan_generated.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace sprun {

using schema::CollectiveKind;
using schema::DType;
using schema::Stream;

using Argument = schema::ArgumentT;
using Collective = schema::CollectiveT;
using Input = schema::InputT;
using Instruction = schema::InstructionT;
using Launch = schema::LaunchT;
using Output = schema::OutputT;
using Parameter = schema::ParameterT;
using Plan = schema::PlanT;
using Program = schema::ProgramT;
using Shard = schema::ShardT;
using Transfer = schema::TransferT;
using View = schema::ViewT;

using Shape = std::vector<int64_t>;

/// The plan has passed its checks.
inline Target targetOf(const Plan &plan) { return *findTarget(plan.target); }

/// What a rank takes of its host's memory.
inline int64_t hostBytesOf(const Plan &plan) {
  return plan.host_bytes + (isGpu(targetOf(plan)) ? 0 : plan.arena_bytes);
}

inline int64_t sizeOf(DType dtype) { return dtype == DType::BF16 ? 2 : 4; }

inline int64_t elementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies());
}

/// The size of a view's elements, without the gaps between them.
inline int64_t byteCount(const View &view) {
  return elementCount(view.shape) * sizeOf(view.dtype);
}

/// That of a rank's block, padding included.
inline const Shape &blockShape(const Shard &shard) {
  return shard.cut ? shard.cut->shape : shard.view->shape;
}

/// Whether the dimensions from `first` on lie in row-major order with no gaps.
inline bool isDense(const Shape &shape, const Shape &strides,
                    size_t first = 0) {
  int64_t expected = 1;
  for (size_t dim = shape.size(); dim-- > first; expected *= shape[dim])
    if (shape[dim] != 1 && strides[dim] != expected)
      return false;
  return true;
}

inline std::string_view nameOf(CollectiveKind kind) {
  constexpr std::string_view names[] = {"all_to_all", "all_gather",
                                        "reduce_scatter", "all_reduce"};
  return names[static_cast<size_t>(kind)];
}

/// Null if no item has the name.
template <typename Item>
const Item *findNamed(const std::vector<Item> &items, std::string_view name) {
  auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

} // namespace sprun

#endif // SPRUN_PLAN_PLAN_H
