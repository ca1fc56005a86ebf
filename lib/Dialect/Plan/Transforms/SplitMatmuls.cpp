#include "Accesses.h"
#include "Views.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_SPLITMATMULSPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

/// Into how many chunks like `part` the rows of a matrix fall, or else 1. A
/// part may lack some of the last row's columns.
int64_t countChunks(ViewOp matrix, const Access &part) {
  int64_t rows = matrix.getLayout().getDimSize(0);
  int64_t partRows =
      llvm::divideCeilSigned(part.bytes(), matrix.getBytes() / rows);
  return matrix.isDense() && rows % partRows == 0 ? rows / partRows : 1;
}

/// A collective, or the copy that packs for one.
bool sends(InstructionOpInterface op) {
  if (matchLaunch<kernels::Matmul>(op) || matchLaunch<kernels::Fp8Matmul>(op))
    return false;
  return isa<CollectiveOp>(op) || llvm::any_of(op.getWrites(), [](Value view) {
           return getViewOp(view).getBufferOp().getKind() ==
                  BufferKind::Communication;
         });
}

int64_t countChunksSent(ViewOp product, InstructionOpInterface next) {
  if (sends(next))
    for (Value view : next.getReads())
      if (getViewOp(view).getBuffer() == product.getBuffer())
        return countChunks(product, Access(view, /*isWrite=*/false));
  return 1;
}

/// One of `count` equal runs of a view's first dimension.
ViewOp takeRows(OpBuilder &builder, ViewOp whole, int64_t index,
                int64_t count) {
  MemRefType layout = whole.getLayout();
  SmallVector<int64_t> shape(layout.getShape());
  int64_t rows = shape[0] /= count;
  auto part = cast<ViewOp>(builder.clone(*whole));
  part.setLayout(MemRefType::Builder(layout).setShape(shape));
  part.setOffset(whole.getOffset() +
                 index * rows * whole.getStrides()[0] *
                     getElementBytes(layout.getElementType()));
  return part;
}

bool canSplit(const kernels::Matmul<ViewOp> &, int64_t count) {
  return count > 1;
}

/// The scales of each part must be aligned to 16 bytes.
bool canSplit(kernels::Fp8Matmul<ViewOp> call, int64_t count) {
  return count > 1 && call.aScales.getBytes() % (16 * count) == 0;
}

/// Returns the parts, which replace the launch.
template <typename Gemm>
SmallVector<Operation *> split(LaunchOp op, const Gemm &whole, int64_t count) {
  OpBuilder builder(op);
  SmallVector<Operation *> parts;
  for (int64_t index = 0; index < count; ++index) {
    Gemm call = whole;
    call.a = takeRows(builder, whole.a, index, count);
    call.c = takeRows(builder, whole.c, index, count);
    if constexpr (requires { call.aScales; })
      call.aScales = takeRows(builder, whole.aScales, index, count);
    else // A part no longer holds whole rows of the micro-batch.
      call.rowsInM.reset();
    LaunchOp part = createLaunch(builder, op.getLoc(), call);
    part.setMinTargets(op.getMinTargets());
    part.setDeferrable(op.getDeferrable());
    parts.push_back(part);
  }
  op.erase();
  return parts;
}

/// Returns the parts whose products are sent.
DenseSet<Operation *> splitAll(ProgramOp program) {
  auto ops = llvm::to_vector(program.getOps<InstructionOpInterface>());
  SmallVector<size_t> deadlines = findDeadlines(ops);
  DenseMap<Value, Value> lastReceived;
  DenseSet<Operation *> senders;
  for (auto [op, deadline] : llvm::zip_equal(ops, deadlines)) {
    if (auto collective = dyn_cast<CollectiveOp>(*op))
      lastReceived[getViewOp(collective.getReceive()).getBuffer()] =
          collective.getReceive();
    auto splitIfChunked = [&](auto gemm) {
      if (!gemm)
        return false;
      Value received = lastReceived.lookup(gemm->a.getBuffer());
      int64_t in =
          received ? countChunks(gemm->a, Access(received, /*isWrite=*/true))
                   : 1;
      int64_t out =
          deadline < ops.size() ? countChunksSent(gemm->c, ops[deadline]) : 1;
      if (canSplit(*gemm, out))
        senders.insert_range(split(cast<LaunchOp>(*op), *gemm, out));
      else if (canSplit(*gemm, in))
        split(cast<LaunchOp>(*op), *gemm, in);
      return true;
    };
    if (!splitIfChunked(matchLaunch<kernels::Matmul>(op)))
      splitIfChunked(matchLaunch<kernels::Fp8Matmul>(op));
  }
  return senders;
}

struct SplitMatmuls : impl::SplitMatmulsPassBase<SplitMatmuls> {
  void runOnOperation() override {
    if (failed(requireUnrolled(getOperation())))
      return signalPassFailure();
    for (auto program : getOperation().getOps<ProgramOp>()) {
      DenseSet<Operation *> senders = splitAll(program);
      auto ops = llvm::to_vector(program.getOps<InstructionOpInterface>());
      for (auto [op, deadline] : llvm::zip_equal(ops, findDeadlines(ops)))
        if (senders.contains(op) && deadline < ops.size())
          op->moveBefore(ops[deadline]);
    }
  }
};

} // namespace
} // namespace spcc::plan
