// Collectives move to the communication stream, and keep their order. Transfers
// are on the copy stream.
//
// Work on either starts after all the compute before it. That also orders it
// after the last owner of any memory that allocation gives it. The compute
// stream waits as late as it can: at the first op that touches a buffer of that
// work's, or else at the program's end.

#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

Value bufferOf(Value view) { return getViewOp(view).getBuffer(); }

struct SideStream {
  /// How many of its ops must be done before `op` starts.
  size_t countNeeded(InstructionOpInterface op) const {
    size_t needed = 0;
    for (Value view : op.getReads())
      needed = std::max(needed, lastWriter.lookup(bufferOf(view)));
    for (Value view : op.getWrites())
      needed = std::max(needed, lastUser.lookup(bufferOf(view)));
    return needed;
  }

  Stream stream;
  SmallVector<Operation *> started;
  size_t finished = 0;
  /// Earlier programs and the upload of inputs count as compute.
  bool isBehindCompute = true;
  /// For each buffer, how many ops had started when one last used it.
  DenseMap<Value, size_t> lastWriter{0}, lastUser{0};
};

class Scheduler {
public:
  explicit Scheduler(ProgramOp program)
      : block(*program.getBody()), builder(program) {}

  void run() {
    for (auto op : llvm::to_vector(block.getOps<InstructionOpInterface>())) {
      if (auto collective = dyn_cast<CollectiveOp>(*op))
        collective.setStream(Stream::Communication);
      builder.setInsertionPoint(op);
      for (SideStream &side : sides)
        if (side.stream != op.getStream())
          waitFor(side, side.countNeeded(op));
      if (op.getStream() == Stream::Compute)
        noteCompute();
      else
        start(op, sides[op.getStream() == Stream::Copy]);
    }
    builder.setInsertionPointToEnd(&block);
    for (SideStream &side : sides)
      waitFor(side, side.started.size());
  }

private:
  void noteCompute() {
    for (SideStream &side : sides)
      side.isBehindCompute = true;
  }

  void start(InstructionOpInterface op, SideStream &side) {
    // Nothing else waits for a copy to the host, and until something does, what
    // it reads stays on the device.
    if (auto last = dyn_cast_if_present<TransferOp>(
            side.started.empty() ? nullptr : side.started.back());
        last && last.getToHost())
      waitFor(side, side.started.size());
    if (std::exchange(side.isBehindCompute, false))
      WaitOp::create(builder, op.getLoc(),
                     RecordOp::create(builder, op.getLoc(), Stream::Compute),
                     side.stream);
    side.started.push_back(op);
    for (Value view : op.getWrites())
      side.lastWriter[bufferOf(view)] = side.started.size();
    for (Value view : op->getOperands())
      side.lastUser[bufferOf(view)] = side.started.size();
  }

  /// Makes the compute stream wait for the first `count` ops of `side`.
  void waitFor(SideStream &side, size_t count) {
    if (count <= side.finished)
      return;
    side.finished = count;
    Operation *last = side.started[count - 1];
    OpBuilder after(&block, std::next(last->getIterator()));
    WaitOp::create(builder, last->getLoc(),
                   RecordOp::create(after, last->getLoc(), side.stream),
                   Stream::Compute);
    noteCompute();
  }

  Block &block;
  OpBuilder builder;
  SideStream sides[2] = {{Stream::Communication}, {Stream::Copy}};
};

struct Schedule : impl::SchedulePassBase<Schedule> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>())
      Scheduler(program).run();
  }
};

} // namespace
} // namespace spcc::plan
