// The buffers that last come first in the arena. The programs never run at
// once, so they share the rest: each buffer takes the smallest hole that is
// free when it is born.

#include "spcc/Dialect/Plan/Transforms/Liveness.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include <map>
#include <set>

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_ALLOCATEPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

/// Enough for any vector load, and for cuBLAS.
constexpr uint64_t alignment = 256;

class Heap {
public:
  uint64_t take(uint64_t bytes) {
    auto hole = bySize.lower_bound({bytes, 0});
    if (hole == bySize.end())
      return std::exchange(top, top + bytes);
    auto [size, start] = *hole;
    removeHole(byStart.find(start));
    if (size > bytes)
      addHole(start + bytes, size - bytes);
    return start;
  }

  void release(uint64_t start, uint64_t bytes) {
    if (auto after = byStart.find(start + bytes); after != byStart.end())
      bytes += removeHole(after);
    if (auto next = byStart.lower_bound(start); next != byStart.begin()) {
      if (auto before = std::prev(next);
          before->first + before->second == start) {
        start = before->first;
        bytes += removeHole(before);
      }
    }
    if (start + bytes == top)
      top = start;
    else
      addHole(start, bytes);
  }

private:
  void addHole(uint64_t start, uint64_t size) {
    byStart[start] = size;
    bySize.insert({size, start});
  }

  uint64_t removeHole(std::map<uint64_t, uint64_t>::iterator hole) {
    uint64_t size = hole->second;
    bySize.erase({size, hole->first});
    byStart.erase(hole);
    return size;
  }

  uint64_t top = 0;
  std::map<uint64_t, uint64_t> byStart;
  std::set<std::pair<uint64_t, uint64_t>> bySize;
};

uint64_t getPaddedBytes(BufferOp buffer) {
  return llvm::alignTo(buffer.getBytes(), alignment);
}

struct Allocate : impl::AllocatePassBase<Allocate> {
  void runOnOperation() override {
    Heap heap;
    for (auto buffer : getOperation().getOps<BufferOp>())
      buffer.setOffset(heap.take(getPaddedBytes(buffer)));
    for (auto program : getOperation().getOps<ProgramOp>()) {
      for (auto [buffer, isBirth] : getLifeEvents(program)) {
        if (isBirth)
          buffer.setOffset(heap.take(getPaddedBytes(buffer)));
        else
          heap.release(buffer.getOffsetAttr().getInt(), getPaddedBytes(buffer));
      }
    }
  }
};

} // namespace
} // namespace spcc::plan
