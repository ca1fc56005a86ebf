#include "host/nccl/Operation.h"

#include "host/gpu/Call.h"

#include <cmath>

namespace emulator {
namespace {
struct Type {
  const char *name;
  size_t bytes;
};
} // namespace

static Type findType(ncclDataType_t type) {
  constexpr Type types[] = {{"i8", 1},  {"u8", 1},  {"i32", 4}, {"u32", 4},
                            {"i64", 8}, {"u64", 8}, {"f16", 2}, {"f32", 4},
                            {"f64", 8}, {"bf16", 2}};
  static_assert(std::size(types) == ncclBfloat16 + 1);
  if (size_t(type) >= std::size(types))
    throw fault("NCCL's type {} is not emulated", int(type));
  return types[type];
}

size_t Operation::blockBytes() const { return count * findType(type).bytes; }

bool Operation::agreesWith(const Operation &other) const {
  return isPointToPoint() ? count == other.count && type == other.type
                          : *this == other;
}

std::string Operation::describe() const {
  constexpr const char *kinds[] = {"AllReduce", "AllGather", "ReduceScatter",
                                   "Broadcast", "Send",      "Recv",
                                   "AlltoAll"};
  std::string text =
      fmt::format("nccl{} of {} {}", kinds[kind], count, findType(type).name);
  for (Place place : {sendPlace, receivePlace})
    if (place.window >= 0)
      text +=
          fmt::format(" at byte {} of window {}", place.offset, place.window);
  if (isOnCopyEngines)
    text += " on the copy engines";
  if (reduces())
    return text + (reduction == ncclSum ? " (sum)" : " (max)");
  if (isPointToPoint() || kind == Broadcast)
    text += fmt::format(" {} rank {}", kind == Send ? "to" : "from", peer);
  return text;
}

template <typename Element, typename Wide>
static void accumulateAs(std::span<std::byte> total,
                         std::span<const std::byte> term,
                         ncclRedOp_t reduction) {
  auto *totals = reinterpret_cast<Element *>(total.data());
  const auto *terms = reinterpret_cast<const Element *>(term.data());
  for (size_t index = 0; index < total.size() / sizeof(Element); ++index) {
    Wide left = totals[index], right = terms[index];
    totals[index] = Element(
        reduction == ncclSum ? left + right : Wide(std::fmax(left, right)));
  }
}

void Operation::accumulate(std::span<std::byte> total,
                           std::span<const std::byte> term) const {
  if (type == ncclFloat32)
    accumulateAs<float, float>(total, term, reduction);
  else if (type == ncclInt32)
    accumulateAs<int32_t, int64_t>(total, term, reduction);
  else
    accumulateAs<__nv_bfloat16, float>(total, term, reduction);
}

} // namespace emulator
