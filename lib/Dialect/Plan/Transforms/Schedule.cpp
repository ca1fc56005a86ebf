// Collectives move to the communication stream, and keep their order.
//
// A collective starts after all the compute before it. That also orders it
// after the last owner of any memory that allocation gives it. The compute
// stream waits as late as it can: at the first launch that touches a buffer of
// the collective's, or else at the program's end.

#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

class Scheduler {
public:
  explicit Scheduler(ProgramOp program)
      : block(*program.getBody()), builder(program) {}

  void run() {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto collective = dyn_cast<CollectiveOp>(op))
        start(collective);
      else if (auto launch = dyn_cast<LaunchOp>(op))
        waitForHazards(launch);
    }
    builder.setInsertionPointToEnd(&block);
    waitFor(started.size());
  }

private:
  static Value bufferOf(Value view) { return getViewOp(view).getBuffer(); }

  void start(CollectiveOp op) {
    builder.setInsertionPoint(op);
    if (hasNewCompute)
      WaitOp::create(builder, op.getLoc(),
                     RecordOp::create(builder, op.getLoc(), Stream::Compute),
                     Stream::Communication);
    hasNewCompute = false;
    op.setStream(Stream::Communication);
    started.push_back(op);
    lastWriter[bufferOf(op.getReceive())] = started.size();
    for (Value view : op.getOperands())
      lastUser[bufferOf(view)] = started.size();
  }

  void waitForHazards(LaunchOp op) {
    size_t needed = 0;
    for (Value view : op.getReads())
      needed = std::max(needed, lastWriter.lookup(bufferOf(view)));
    for (Value view : op.getWrites())
      needed = std::max(needed, lastUser.lookup(bufferOf(view)));
    builder.setInsertionPoint(op);
    waitFor(needed);
    hasNewCompute = true;
  }

  /// Makes the compute stream wait for the first `count` collectives.
  void waitFor(size_t count) {
    if (count <= finished)
      return;
    finished = count;
    CollectiveOp last = started[count - 1];
    OpBuilder after(last);
    after.setInsertionPointAfter(last);
    WaitOp::create(
        builder, last.getLoc(),
        RecordOp::create(after, last.getLoc(), Stream::Communication),
        Stream::Compute);
  }

  Block &block;
  OpBuilder builder;
  SmallVector<CollectiveOp> started;
  size_t finished = 0;
  /// Earlier programs and the upload of inputs count as compute.
  bool hasNewCompute = true;
  /// For each buffer, how many collectives had started when one last used it.
  DenseMap<Value, size_t> lastWriter, lastUser;
};

struct Schedule : impl::SchedulePassBase<Schedule> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>())
      Scheduler(program).run();
  }
};

} // namespace
} // namespace spcc::plan
