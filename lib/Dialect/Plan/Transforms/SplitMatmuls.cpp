// A GEMM beside a collective that is in chunks is cut into the same rows, so
// that one chunk travels while another is multiplied.
//
//   matmul -> c                  matmul -> c[0]
//   reduce_scatter c[0]    =>    reduce_scatter c[0]
//   reduce_scatter c[1]          matmul -> c[1]
//                                reduce_scatter c[1]
//
// After an all-gather, the parts need no moving: each waits for its own chunk.

#include "Accesses.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include "mlir/IR/IRMapping.h"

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

/// Returns the parts, which replace it.
SmallVector<Operation *> split(LaunchOp matmul, int64_t count) {
  OpBuilder builder(matmul);
  // A part of m no longer holds the batch's rows.
  NamedAttrList scalars(matmul.getScalarsAttr());
  scalars.erase("rows_in_m");
  matmul.setScalarsAttr(scalars.getDictionary(matmul.getContext()));
  SmallVector<Operation *> parts;
  for (int64_t index = 0; index < count; ++index) {
    IRMapping rows;
    for (StringRef name : {"a", "c"}) {
      ViewOp whole = findArgument(matmul, name);
      MemRefType layout = whole.getLayout();
      int64_t size = layout.getDimSize(0) / count;
      auto part = cast<ViewOp>(builder.clone(*whole));
      part.setLayout(
          MemRefType::Builder(layout).setShape({size, layout.getDimSize(1)}));
      part.setOffset(whole.getOffset() +
                     index * size * whole.getStrides()[0] *
                         getElementBytes(layout.getElementType()));
      rows.map(whole.getResult(), part.getResult());
    }
    parts.push_back(builder.clone(*matmul, rows));
  }
  matmul.erase();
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
    auto matmul = dyn_cast<LaunchOp>(*op);
    if (!matmul || matmul.getKernel() != "matmul")
      continue;
    ViewOp left = findArgument(matmul, "a"),
           product = findArgument(matmul, "c");
    Value received = lastReceived.lookup(left.getBuffer());
    int64_t in =
        received ? countChunks(left, Access(received, /*isWrite=*/true)) : 1;
    int64_t out =
        deadline < ops.size() ? countChunksSent(product, ops[deadline]) : 1;
    if (out > 1)
      senders.insert_range(split(matmul, out));
    else if (in > 1)
      split(matmul, in);
  }
  return senders;
}

struct SplitMatmuls : impl::SplitMatmulsPassBase<SplitMatmuls> {
  void runOnOperation() override {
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
