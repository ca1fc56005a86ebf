// A collective exchanges flat buffers with a block for each rank. Tensors whose
// blocks do not already lie that way are copied in and out.

#include "Lowering.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// `view` cut along `dim`, with the index of the block as dimension 0.
View cut(const View &view, size_t dim, int64_t blocks) {
  return view.unflatten(dim, {blocks, view.shape[dim] / blocks})
      .moveToFront(dim);
}

/// `view` as a single block.
View whole(const View &view) { return view.flatten(0, 0); }

/// A tensor on one side of a collective, and the RoPE, if any, that is done on
/// its way to or from the wire.
struct Part {
  View view;
  RopeOp rope;
};

void move(Lowering &l, const View &from, const View &to, RopeOp rope) {
  if (!rope)
    return l.copy(from, to);
  auto byToken = [](const View &blocks) {
    return blocks.flatten(1, 1 + tokenDims).moveToFront(1);
  };
  l.rope(byToken(from), byToken(to), l.view(rope.getTable()),
         rope.getInverse());
}

/// One side of a collective: the buffer on the wire, and the copies between it
/// and the tensors.
struct Staging {
  Staging(Lowering &l, ArrayRef<Part> parts) : wire(parts.front().view) {
    if (parts.size() == 1 && wire.isDense() && !parts.front().rope)
      return;
    int64_t blocks = wire.shape[0], size = 0;
    for (const Part &part : parts)
      size += part.view.size() / blocks;
    wire = l.temporary(wire.element, {blocks, size},
                       plan::BufferKind::Communication);
    View next = wire;
    for (const Part &part : parts) {
      copies.emplace_back(
          part, next.unflatten(1, ArrayRef(part.view.shape).drop_front()));
      next.offset += part.view.size() / blocks;
    }
  }

  View wire;
  SmallVector<std::pair<Part, View>, 1> copies;
};

void exchange(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
              ArrayRef<Part> sent, ArrayRef<Part> received) {
  Staging send(l, sent), receive(l, received);
  for (auto &[part, staged] : send.copies)
    move(l, part.view, staged, part.rope);
  l.collective(kind, axes.getValue(), send.wire, receive.wire);
  for (auto &[part, staged] : receive.copies)
    move(l, staged, part.view, part.rope);
}

void exchange(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
              const View &sent, const View &received) {
  exchange(l, kind, axes, Part{sent}, Part{received});
}

template <typename OpType>
int64_t groupSize(OpType op, Lowering &l) {
  return l.getMesh().getSize(op.getAxes().getValue());
}

/// The RoPE that alone reads an all-to-all's output, if unpacking can do it.
RopeOp findRopeAfter(AllToAllOp op, Value output, const Lowering &l) {
  if (op.getFrom() != headDim || !output.hasOneUse())
    return {};
  auto rope = dyn_cast<RopeOp>(*output.user_begin());
  return rope && l.hasView(rope.getTable()) ? rope : RopeOp();
}

void lowerAllToAll(AllToAllOp op, Lowering &l) {
  int64_t blocks = groupSize(op, l);
  SmallVector<Part, 3> sent, received;
  for (auto [input, output] :
       llvm::zip_equal(op.getInputs(), op.getOutputs())) {
    RopeOp before = l.hasView(input) ? RopeOp() : input.getDefiningOp<RopeOp>();
    Value source = before ? Value(before.getInput()) : input;
    sent.push_back({cut(l.view(source), op.getTo(), blocks), before});
    RopeOp after = findRopeAfter(op, output, l);
    Value result = after ? Value(after) : output;
    received.push_back({cut(l.allocate(result), op.getFrom(), blocks), after});
  }
  exchange(l, plan::CollectiveKind::AllToAll, op.getAxes(), sent, received);
}

void lowerAllGather(AllGatherOp op, Lowering &l) {
  exchange(l, plan::CollectiveKind::AllGather, op.getAxes(),
           whole(l.view(op.getInput())),
           cut(l.allocate(op), op.getFrom(), groupSize(op, l)));
}

void lowerReduceScatter(ReduceScatterOp op, Lowering &l) {
  exchange(l, plan::CollectiveKind::ReduceScatter, op.getAxes(),
           cut(l.view(op.getInput()), op.getTo(), groupSize(op, l)),
           whole(l.allocate(op)));
}

void lowerAllReduce(AllReduceOp op, Lowering &l) {
  exchange(l, plan::CollectiveKind::AllReduce, op.getAxes(),
           whole(l.view(op.getInput())),
           whole(l.allocateOver(op, op.getInput())));
}

void lowerSlice(SliceOp op, Lowering &l) {
  l.copy(cut(l.view(op.getInput()), op.getTo(), groupSize(op, l))
             .selectByRank(op.getAxes().getValue()),
         l.allocate(op));
}

} // namespace

bool isDoneByAllToAll(RopeOp op, const Lowering &l) {
  if (l.hasView(op))
    return true;
  // Packing reads the input later, by when another user could have replaced it.
  if (!op->hasOneUse() || !op.getInput().hasOneUse())
    return false;
  auto user = dyn_cast<AllToAllOp>(*op->user_begin());
  return user && user.getTo() == headDim;
}

void addCollectiveRules(LoweringRules &rules) {
  rules.add(lowerAllToAll);
  rules.add(lowerAllGather);
  rules.add(lowerReduceScatter);
  rules.add(lowerAllReduce);
  rules.add(lowerSlice);
}

} // namespace spcc::lowering
