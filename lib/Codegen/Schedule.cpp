#include "Schedule.h"

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include <bit>
#include <numeric>

using namespace mlir;

namespace spcc::codegen {

Schedule Schedule::of(plan::KernelOp kernel, bool isGpu) {
  // A GPU's vector is 16 bytes of bf16. A CPU's is one AVX-512 register of f32
  // on every instruction set, and a segment's sums fit its L1 cache.
  constexpr int64_t gpuLanes = 8, cpuLanes = 16, cpuSegment = 8192;
  ArrayRef<int64_t> domain = kernel.getDomain();
  int64_t width = domain.back();
  // An elementwise CPU kernel takes two vectors at a time, to hide latency. A
  // reduction keeps one, since the lane count sets the order of its sum.
  int64_t halves = kernel.getOps<graph::RotateOp>().empty() ? 1 : 2;
  bool isElementwise = kernel.getOps<graph::AcrossOp>().empty() && halves == 1;
  int64_t lanes = isGpu ? gpuLanes : cpuLanes * (isElementwise ? 2 : 1);
  Schedule schedule{
      .lanes = isGpu || halves > 1 ? std::gcd(width / halves, lanes) : lanes,
      .segment = width,
      .halves = halves,
      .team = 1,
      .parts = domain.front()};
  if (isElementwise) {
    schedule.prefetches = !isGpu;
    schedule.segment = std::min(width, isGpu ? schedule.lanes : cpuSegment);
    while (width % schedule.segment != 0)
      --schedule.segment;
  } else if (isGpu) {
    schedule.team = std::min<int64_t>(
        std::bit_ceil<uint64_t>(width / halves / schedule.lanes),
        mostBlockThreads);
  }
  if (isGpu)
    schedule.blockThreads =
        schedule.team > warpThreads ? schedule.team : mostBlockThreads;
  for (auto write : kernel.getWrites().getAsValueRange<TypeAttr>())
    schedule.parts =
        std::min(schedule.parts, cast<MemRefType>(write).getDimSize(0));
  schedule.items = schedule.parts * (width / schedule.segment) *
                   ShapedType::getNumElements(domain.drop_front().drop_back());
  return schedule;
}

} // namespace spcc::codegen
