#include "Accesses.h"
#include "spcc/Dialect/Plan/IR/Launches.h"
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
  if (matchLaunch<kernels::Matmul>(op))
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

/// One of `count` equal runs of a matrix's rows.
ViewOp takeRows(OpBuilder &builder, ViewOp whole, int64_t index,
                int64_t count) {
  MemRefType layout = whole.getLayout();
  int64_t rows = layout.getDimSize(0) / count;
  auto part = cast<ViewOp>(builder.clone(*whole));
  part.setLayout(
      MemRefType::Builder(layout).setShape({rows, layout.getDimSize(1)}));
  part.setOffset(whole.getOffset() +
                 index * rows * whole.getStrides()[0] *
                     getElementBytes(layout.getElementType()));
  return part;
}

/// Returns the parts, which replace the launch.
SmallVector<Operation *>
split(LaunchOp op, const kernels::Matmul<ViewOp> &whole, int64_t count) {
  OpBuilder builder(op);
  SmallVector<Operation *> parts;
  for (int64_t index = 0; index < count; ++index) {
    kernels::Matmul<ViewOp> call = whole;
    call.a = takeRows(builder, whole.a, index, count);
    call.c = takeRows(builder, whole.c, index, count);
    // A part no longer holds whole rows of the micro-batch.
    call.rowsInM.reset();
    LaunchOp part =
        createLaunch(builder, op.getLoc(), call, [](const auto &, ViewOp view) {
          return view ? Value(view) : Value();
        });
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
    auto matmul = matchLaunch<kernels::Matmul>(op);
    if (!matmul)
      continue;
    Value received = lastReceived.lookup(matmul->a.getBuffer());
    int64_t in =
        received ? countChunks(matmul->a, Access(received, /*isWrite=*/true))
                 : 1;
    int64_t out =
        deadline < ops.size() ? countChunksSent(matmul->c, ops[deadline]) : 1;
    if (out > 1)
      senders.insert_range(split(cast<LaunchOp>(*op), *matmul, out));
    else if (in > 1)
      split(cast<LaunchOp>(*op), *matmul, in);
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
