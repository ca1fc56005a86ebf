// Collectives, whole or in chunks of tokens.

#include "AllToAll.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// `view` as a single block.
View whole(const View &view) { return view.flatten(0, 0); }

void exchange(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
              const View &sent, const View &received) {
  finishCollective(l,
                   startCollective(l, kind, axes, Part{sent}, Part{received}));
}

template <typename OpType>
int64_t groupSize(OpType op, Lowering &l) {
  return l.getMesh().getSize(op.getAxes().getValue());
}

/// An all-gather or a reduce-scatter of interleaved tokens, with a collective
/// for each of the `count` rounds.
void exchangeChunks(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
                    const View &own, const View &all, int64_t count) {
  int64_t blocks = all.shape[0] / own.shape[0];
  for (int64_t index = 0; index < count; ++index) {
    View sent = whole(own.part(0, index, count));
    View received = all.part(0, index, count).cut(0, blocks);
    if (kind == plan::CollectiveKind::ReduceScatter)
      std::swap(sent, received);
    exchange(l, kind, axes, sent, received);
  }
}

/// ZeRO's whole weights and gradients exist for a layer or two, only because
/// of their collective. The report must not count them as activations.
void markIfBucket(Operation *op, Lowering &l) {
  for (Value value : {op->getOperand(0), Value(op->getResult(0))}) {
    if (tensorType(value).getRank() > tokenDims || !l.hasView(value))
      continue;
    auto buffer = l.view(value).buffer.getDefiningOp<plan::BufferOp>();
    if (!buffer.lasts())
      buffer.setKind(plan::BufferKind::Communication);
  }
}

void lowerAllToAll(AllToAllOp op, Lowering &l) {
  AllToAll exchange(op, l);
  exchange.startAll(sequenceDim, static_cast<int64_t>(op.getChunks()));
  exchange.finishAll();
}

void lowerAllGather(AllGatherOp op, Lowering &l) {
  if (int64_t rounds = Sharding::of(op.getInput()).rounds)
    return exchangeChunks(l, plan::CollectiveKind::AllGather, op.getAxes(),
                          l.view(op.getInput()).tokens(),
                          l.allocate(op).tokens(), rounds);
  exchange(l, plan::CollectiveKind::AllGather, op.getAxes(),
           whole(l.view(op.getInput())),
           l.allocate(op).cut(op.getFrom(), groupSize(op, l)));
  markIfBucket(op, l);
}

/// A variable's memory is there anyway, so a gradient in one is reduced in
/// place.
View placeScattered(ReduceScatterOp op, Lowering &l) {
  Value input = op.getInput();
  if (input.getDefiningOp<ReadOp>() && l.mayOverwrite(input))
    if (std::optional<View> own =
            findOwnBlock(l, l.view(input), op.getTo(), op.getAxes()))
      return l.bind(op, *own);
  return l.allocate(op);
}

void lowerReduceScatter(ReduceScatterOp op, Lowering &l) {
  if (int64_t rounds = Sharding::of(op.getResult()).rounds)
    return exchangeChunks(l, plan::CollectiveKind::ReduceScatter, op.getAxes(),
                          l.allocate(op).tokens(),
                          l.view(op.getInput()).tokens(), rounds);
  exchange(l, plan::CollectiveKind::ReduceScatter, op.getAxes(),
           l.view(op.getInput()).cut(op.getTo(), groupSize(op, l)),
           whole(placeScattered(op, l)));
  markIfBucket(op, l);
}

void lowerAllReduce(AllReduceOp op, Lowering &l) {
  exchange(l, plan::CollectiveKind::AllReduce, op.getAxes(),
           whole(l.view(op.getInput())),
           whole(l.allocateOver(op, op.getInput())));
}

void lowerSlice(SliceOp op, Lowering &l) {
  View all = l.view(op.getInput());
  // A view has one shift, and a sum that was scattered in place has used it.
  if (!all.shiftAxes.empty()) {
    View own = std::exchange(all, l.temporary(all.element, all.shape));
    l.copy(own, all);
  }
  l.copy(all.cut(op.getTo(), groupSize(op, l))
             .selectByRank(op.getAxes().getValue()),
         l.allocate(op));
}

} // namespace

void addCollectiveRules(LoweringRules &rules) {
  rules.add(lowerAllToAll);
  rules.add(lowerAllGather);
  rules.add(lowerReduceScatter);
  rules.add(lowerAllReduce);
  rules.add(lowerSlice);
}

} // namespace spcc::lowering
