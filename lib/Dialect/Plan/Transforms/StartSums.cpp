#include "Accesses.h"
#include "Views.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include "llvm/ADT/AddressRanges.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_STARTSUMSPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

llvm::AddressRange rangeOf(const Access &access) {
  return {static_cast<uint64_t>(access.first),
          static_cast<uint64_t>(access.end)};
}

/// Null unless the op is a GEMM that adds to a run of memory.
ViewOp findSum(Operation *op) {
  auto sumOf = [](const auto &gemm) {
    return gemm && gemm->accumulate ? gemm->c : ViewOp();
  };
  ViewOp sum = sumOf(matchLaunch<kernels::Matmul>(op));
  if (!sum)
    sum = sumOf(matchLaunch<kernels::Fp8Matmul>(op));
  return sum && sum.isDense() && !sum.getShiftAxes() ? sum : ViewOp();
}

/// What has happened to a buffer since parts of it were cleared.
struct Cleared {
  bool isStillZero(llvm::AddressRange range) const {
    return zeros.contains(range) && llvm::none_of(used, [&](auto other) {
             return other.intersects(range);
           });
  }

  SmallVector<LaunchOp> launches;
  llvm::AddressRanges zeros, used, overwritten;
};

class SumStarter {
public:
  /// Takes the ops in the order in which a step runs them.
  void visit(InstructionOpInterface op) {
    if (noteZero(op))
      return;
    if (ViewOp sum = findSum(op))
      overwriteIfZero(cast<LaunchOp>(*op), Access(sum, /*isWrite=*/true));
    for (const Access &access : getAccesses(op))
      if (auto *found = buffers.find(access.buffer); found != buffers.end())
        found->second.used.insert(rangeOf(access));
  }

  void shrinkZeros() {
    for (auto &[buffer, cleared] : buffers)
      if (!cleared.overwritten.empty())
        for (LaunchOp zero : cleared.launches)
          shrink(zero, cleared.overwritten);
  }

private:
  bool noteZero(InstructionOpInterface op) {
    auto zero = matchLaunch<kernels::Zero>(op);
    if (!zero || !zero->to.isDense() || zero->to.getShiftAxes())
      return false;
    Cleared &cleared = buffers[zero->to.getBuffer()];
    if (!cleared.used.empty())
      return false;
    cleared.launches.push_back(cast<LaunchOp>(*op));
    cleared.zeros.insert(rangeOf(Access(zero->to, /*isWrite=*/true)));
    return true;
  }

  void overwriteIfZero(LaunchOp gemm, const Access &sum) {
    auto *found = buffers.find(sum.buffer);
    if (found == buffers.end() || !found->second.isStillZero(rangeOf(sum)))
      return;
    Cleared &cleared = found->second;
    // The runtime clears in place of a GEMM with starts_sum that it skips.
    if (cleared.launches.front()->getBlock() != gemm->getBlock())
      setScalar(gemm, "starts_sum", true);
    else if (gemm.getMinTargets() == 0)
      setScalar(gemm, "accumulate", false);
    else
      return;
    cleared.overwritten.insert(rangeOf(sum));
  }

  static void shrink(LaunchOp op, const llvm::AddressRanges &overwritten) {
    ViewOp whole = matchLaunch<kernels::Zero>(op)->to;
    Access rest(whole, /*isWrite=*/true);
    OpBuilder builder(op);
    auto clearUpTo = [&](int64_t end) {
      if (end = std::min(end, rest.end); end > rest.first)
        createLaunch(builder, op.getLoc(),
                     kernels::Zero<ViewOp>{createRun(
                         builder, rest.buffer, rest.first, end,
                         whole.getLayout().getElementType(), /*rank=*/2)})
            .setMinTargets(op.getMinTargets());
    };
    for (llvm::AddressRange range : overwritten) {
      clearUpTo(static_cast<int64_t>(range.start()));
      rest.first = std::max(rest.first, static_cast<int64_t>(range.end()));
    }
    clearUpTo(rest.end);
    eraseWithViews(op);
  }

  llvm::MapVector<Value, Cleared> buffers;
};

struct StartSums : impl::StartSumsPassBase<StartSums> {
  void runOnOperation() override {
    if (failed(requireUnrolled(getOperation())))
      return signalPassFailure();
    SumStarter starter;
    for (StringRef name :
         {sprun::programs::beginStep, sprun::programs::microBatch})
      if (ProgramOp program = findProgram(getOperation(), name))
        for (auto op : program.getOps<InstructionOpInterface>())
          starter.visit(op);
    starter.shrinkZeros();
  }
};

} // namespace
} // namespace spcc::plan
