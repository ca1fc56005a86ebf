#include "spcc/Dialect/Plan/Transforms/Liveness.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::plan {
namespace {

struct Lifetime {
  int64_t birth, death;
};

/// For each op, the position at which the compute stream knows it to be done.
SmallVector<int64_t> getCompletions(ArrayRef<Operation *> ops) {
  SmallVector<int64_t> completions(ops.size(), std::ssize(ops));
  DenseMap<Value, int64_t> waitedAt;
  SmallVector<int64_t> nextWaits(getMaxEnumValForStream() + 1, std::ssize(ops));
  auto nextWait = [&](Stream stream) -> int64_t & {
    return nextWaits[llvm::to_underlying(stream)];
  };
  for (int64_t position = std::ssize(ops) - 1; position >= 0; --position) {
    Operation *op = ops[position];
    if (auto wait = dyn_cast<WaitOp>(op)) {
      if (wait.getStream() == Stream::Compute)
        waitedAt[wait.getEvent()] = position;
    } else if (auto record = dyn_cast<RecordOp>(op)) {
      if (record.getStream() != Stream::Compute && waitedAt.contains(record))
        nextWait(record.getStream()) =
            std::min(nextWait(record.getStream()), waitedAt[record]);
    } else if (auto work = dyn_cast<InstructionOpInterface>(op)) {
      completions[position] = work.getStream() == Stream::Compute
                                  ? position
                                  : nextWait(work.getStream());
    }
  }
  return completions;
}

} // namespace

SmallVector<LifeEvent> getLifeEvents(ProgramOp program) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(*program.getBody()));
  SmallVector<int64_t> completions = getCompletions(ops);
  llvm::MapVector<BufferOp, Lifetime> lifetimes;
  for (int64_t position = 0; position < std::ssize(ops); ++position) {
    for (Value operand : ops[position]->getOperands()) {
      ViewOp view = getViewOp(operand);
      if (!view || view.getBufferOp()->getParentOp() != program)
        continue;
      Lifetime &lifetime =
          lifetimes.insert({view.getBufferOp(), {position, 0}}).first->second;
      lifetime.death = std::max(lifetime.death, completions[position]);
    }
  }

  // At one position births come first: an op's results must not overlap what
  // it reads for the last time.
  SmallVector<std::pair<int64_t, LifeEvent>> timed;
  for (auto [buffer, lifetime] : lifetimes) {
    timed.push_back({2 * lifetime.birth, {buffer, true, lifetime.birth}});
    timed.push_back({2 * lifetime.death + 1, {buffer, false, lifetime.death}});
  }
  llvm::stable_sort(timed, llvm::less_first());
  return llvm::to_vector(llvm::make_second_range(timed));
}

int64_t getArenaBytes(ModuleOp module) {
  uint64_t end = 0;
  module.walk([&](BufferOp buffer) {
    if (!buffer.getOnHost())
      end = std::max(end, buffer.getOffset().value_or(0) + buffer.getBytes());
  });
  return static_cast<int64_t>(end);
}

int64_t getHostBytes(ModuleOp module) {
  int64_t end = 0;
  module.walk([&](TransferOp op) {
    end = std::max(end, op.getHostOffsetAttr().getInt() +
                            getViewOp(op.getView()).getBytes());
  });
  return end;
}

} // namespace spcc::plan
