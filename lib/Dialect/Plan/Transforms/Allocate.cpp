#include "Accesses.h"
#include "Packing.h"
#include "spcc/Dialect/Plan/Transforms/Liveness.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_ALLOCATEPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

/// Enough for any vector load, and for cuBLAS.
constexpr uint64_t alignment = 256;

int64_t getPaddedBytes(BufferOp buffer) {
  return static_cast<int64_t>(llvm::alignTo(buffer.getBytes(), alignment));
}

void allocate(ProgramOp program, int64_t start) {
  SmallVector<Span> spans;
  DenseMap<Operation *, size_t> numbers;
  for (auto [time, event] : llvm::enumerate(getLifeEvents(program))) {
    auto now = static_cast<int64_t>(time);
    if (event.isBirth) {
      numbers[event.buffer] = spans.size();
      spans.push_back({now, now, getPaddedBytes(event.buffer)});
    } else {
      spans[numbers[event.buffer]].death = now;
    }
  }
  std::vector<int64_t> offsets = packSpans(spans);
  for (auto [buffer, number] : numbers)
    cast<BufferOp>(buffer).setOffset(start + offsets[number]);
}

struct Allocate : impl::AllocatePassBase<Allocate> {
  void runOnOperation() override {
    if (failed(requireUnrolled(getOperation())))
      return signalPassFailure();
    int64_t end = 0;
    for (auto buffer : getOperation().getOps<BufferOp>())
      if (!buffer.getOnHost())
        buffer.setOffset(std::exchange(end, end + getPaddedBytes(buffer)));
    for (auto program : getOperation().getOps<ProgramOp>())
      allocate(program, end);
  }
};

} // namespace
} // namespace spcc::plan
