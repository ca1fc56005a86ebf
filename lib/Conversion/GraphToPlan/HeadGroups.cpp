#include "HeadGroups.h"

#include <numeric>

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// The most groups in which no query head, on any rank, reads a KV head of
/// another group.
template <typename OpType>
int64_t countSeparateGroups(OpType op, const Lowering &l) {
  int64_t heads = l.localShape(op.getQuery())[headDim];
  int64_t kvHeads = l.localShape(op.getKey())[headDim];
  auto areSeparate = [&](int64_t count) {
    return std::gcd(heads, kvHeads) % count == 0 &&
           llvm::all_of(llvm::enumerate(op.getKvHeads()), [&](auto slot) {
             auto head = static_cast<int64_t>(slot.index());
             return slot.value() < 0 ||
                    slot.value() % kvHeads * count / kvHeads ==
                        head % heads * count / heads;
           });
  };
  int64_t count = l.chunks;
  while (!areSeparate(count))
    --count;
  return count;
}

/// The first all-to-all that takes the op's results, and nothing else, from the
/// heads. Recomputation may repeat it.
AllToAllOp findOutgoing(Operation *op) {
  AllToAllOp first;
  for (Operation *user : op->getResult(0).getUsers())
    if (auto next = dyn_cast<AllToAllOp>(user);
        next && next.getFrom() == headDim &&
        (!first || next->isBeforeInBlock(first)) &&
        llvm::all_of(next.getInputs(),
                     [&](Value input) { return input.getDefiningOp() == op; }))
      first = next;
  return first;
}

/// The all-to-all just before the op, if all that it brings is for the op.
AllToAllOp findIncoming(Operation *op) {
  auto last = dyn_cast_if_present<AllToAllOp>(op->getPrevNode());
  return last && last.getTo() == headDim &&
                 llvm::all_of(last.getOutputs(),
                              [&](Value output) {
                                return llvm::is_contained(op->getOperands(),
                                                          output);
                              })
             ? last
             : AllToAllOp();
}

} // namespace

HeadGroups::HeadGroups(Operation *op, const Lowering &l) {
  auto forward = dyn_cast_if_present<FlashMaskOp>(op);
  auto backward = dyn_cast_if_present<FlashMaskGradOp>(op);
  if (l.chunks == 1 || l.getMesh().getSp() == 1 || (!forward && !backward))
    return;
  count = forward ? countSeparateGroups(forward, l)
                  : countSeparateGroups(backward, l);
  cutsKeys = true;
  outgoing = findOutgoing(op);
  Shape shape = l.localShape(op->getResult(0));
  // With several rows, the log-sum-exps lie by group, so both passes must have
  // the same groups. With one, what comes in is better cut by tokens.
  if (shape[rowDim] > 1) {
    incoming = findIncoming(op);
  } else if (!outgoing) {
    count = 1;
  } else if (int64_t most = l.countChunks(shape[headDim]);
             forward && most > count) {
    count = most;
    cutsKeys = false;
  }
  if (count == 1)
    incoming = outgoing = {};
}

bool isDoneByAttention(AllToAllOp op, const Lowering &l) {
  return HeadGroups(op->getNextNode(), l).incoming == op ||
         HeadGroups(op.getOperand(0).getDefiningOp(), l).outgoing == op;
}

} // namespace spcc::lowering
