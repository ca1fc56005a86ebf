// Work on any other stream starts after all the compute before it. That also
// orders it after the last owner of any memory that allocation gives it, so
// allocation needs no events of its own.

#include "Accesses.h"
#include "spcc/Cost/Nodes.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

struct SideStream {
  /// How many of its ops must be done before `op` starts.
  size_t countNeeded(InstructionOpInterface op) const {
    size_t needed = 0;
    for (const Access &access : getAccesses(op))
      if (auto found = accesses.find(access.buffer); found != accesses.end())
        for (const auto &[earlier, count] : found->second)
          if (earlier.conflictsWith(access))
            needed = std::max(needed, count);
    return needed;
  }

  Stream stream;
  SmallVector<Operation *> started;
  /// How many of those the compute stream has waited for, and how many the
  /// other stream of collectives has.
  size_t finished = 0, followed = 0;
  /// Earlier programs and the upload of inputs count as compute.
  bool isBehindCompute = true;
  /// By buffer, each with how many ops had started by then.
  DenseMap<Value, SmallVector<std::pair<Access, size_t>, 1>> accesses{0};
};

class Scheduler {
public:
  Scheduler(ProgramOp program, Nodes &nodes)
      : block(*program.getBody()), builder(program), nodes(nodes) {}

  void run() {
    for (auto op : llvm::to_vector(block.getOps<InstructionOpInterface>())) {
      auto collective = dyn_cast<CollectiveOp>(*op);
      if (collective)
        collective.setStream(nodes.chooseStream(collective));
      builder.setInsertionPoint(op);
      for (SideStream &side : sides) {
        if (side.stream == op.getStream())
          continue;
        if (collective && side.stream != Stream::Copy)
          follow(side, collective);
        else
          waitFor(side, side.countNeeded(op));
      }
      if (op.getStream() == Stream::Compute)
        noteCompute();
      else
        start(op,
              *std::ranges::find(sides, op.getStream(), &SideStream::stream));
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
    for (const Access &access : getAccesses(op))
      side.accesses[access.buffer].emplace_back(access, side.started.size());
  }

  /// Makes the compute stream wait for the first `count` ops of `side`.
  void waitFor(SideStream &side, size_t count) {
    if (count <= side.finished)
      return;
    side.finished = count;
    addEvent(side, count, Stream::Compute);
    noteCompute();
  }

  /// A collective waits for one on the other stream directly, so that the
  /// compute stream need not.
  void follow(SideStream &side, CollectiveOp op) {
    size_t count = side.countNeeded(op);
    if (count <= std::max(side.finished, side.followed))
      return;
    side.followed = count;
    addEvent(side, count, op.getStream());
  }

  void addEvent(SideStream &side, size_t count, Stream waiter) {
    Operation *last = side.started[count - 1];
    OpBuilder after(&block, std::next(last->getIterator()));
    WaitOp::create(builder, last->getLoc(),
                   RecordOp::create(after, last->getLoc(), side.stream),
                   waiter);
  }

  Block &block;
  OpBuilder builder;
  Nodes &nodes;
  SideStream sides[3] = {
      {Stream::Communication}, {Stream::Copy}, {Stream::Network}};
};

struct Schedule : impl::SchedulePassBase<Schedule> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireUnrolled(getOperation())))
      return signalPassFailure();
    if (devicesPerNode < 1) {
      getOperation().emitError("a node has at least one device");
      return signalPassFailure();
    }
    Nodes nodes(graph::getMesh(getOperation()), devicesPerNode);
    for (auto program : getOperation().getOps<ProgramOp>())
      Scheduler(program, nodes).run();
  }
};

} // namespace
} // namespace spcc::plan
