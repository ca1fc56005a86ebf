// A plan in memory: the objects that FlatBuffers generates from plan.fbs.

#ifndef SPRUN_PLAN_PLAN_H
#define SPRUN_PLAN_PLAN_H

#include "schema/Nf4.h"
#include "schema/Target.h"
#include "schema/plan_generated.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <stdexcept>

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

/// For a plan that has passed its checks.
inline Target targetOf(const Plan &plan) { return *findTarget(plan.target); }

/// The host memory that one rank uses.
inline int64_t hostBytesOf(const Plan &plan) {
  return plan.host_bytes + (isGpu(targetOf(plan)) ? 0 : plan.arena_bytes);
}

/// In bytes.
inline int64_t sizeOf(DType dtype) {
  switch (dtype) {
  case DType::F8:
    return 1;
  case DType::BF16:
    return 2;
  case DType::F32:
  case DType::I32:
    return 4;
  }
  throw std::invalid_argument("unknown element type");
}

inline int64_t elementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies());
}

/// The size of a view's elements, without the gaps between them.
inline int64_t byteCount(const View &view) {
  return elementCount(view.shape) * sizeOf(view.dtype);
}

/// The shape of a rank's block, padding included.
inline const Shape &blockShape(const Shard &shard) {
  return shard.cut ? shard.cut->shape : shard.view->shape;
}

/// The elements of a tensor, or of a bucket, that a rank's view holds.
inline int64_t countHeld(const Shard &shard) {
  int64_t count = elementCount(shard.view->shape), span = shard.nf4_span;
  return span > 0 ? count / nf4::countRecordWords(span) * span : count;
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
  switch (kind) {
  case CollectiveKind::AllToAll:
    return "all_to_all";
  case CollectiveKind::AllGather:
    return "all_gather";
  case CollectiveKind::ReduceScatter:
    return "reduce_scatter";
  case CollectiveKind::AllReduce:
    return "all_reduce";
  }
  throw std::invalid_argument("unknown kind of collective");
}

/// Null if no item has the name.
template <typename Item>
const Item *findNamed(const std::vector<Item> &items, std::string_view name) {
  auto found = std::ranges::find(items, name, &Item::name);
  return found == items.end() ? nullptr : &*found;
}

} // namespace sprun

#endif // SPRUN_PLAN_PLAN_H
