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

/// One side of a collective: the buffer on the wire, and the copies between it
/// and the tensors.
struct Staging {
  Staging(Lowering &l, ArrayRef<View> tensors) : wire(tensors.front()) {
    if (tensors.size() == 1 && wire.isDense())
      return;
    int64_t blocks = wire.shape[0], size = 0;
    for (const View &tensor : tensors)
      size += tensor.size() / blocks;
    wire = l.temporary(wire.element, {blocks, size},
                       plan::BufferKind::Communication);
    View next = wire;
    for (const View &tensor : tensors) {
      copies.emplace_back(
          tensor, next.unflatten(1, ArrayRef(tensor.shape).drop_front()));
      next.offset += tensor.size() / blocks;
    }
  }

  View wire;
  SmallVector<std::pair<View, View>, 1> copies;
};

void exchange(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
              ArrayRef<View> sent, ArrayRef<View> received) {
  Staging send(l, sent), receive(l, received);
  for (auto &[tensor, staged] : send.copies)
    l.copy(tensor, staged);
  l.collective(kind, axes.getValue(), send.wire, receive.wire);
  for (auto &[tensor, staged] : receive.copies)
    l.copy(staged, tensor);
}

template <typename OpType>
int64_t groupSize(OpType op, Lowering &l) {
  return l.getMesh().getSize(op.getAxes().getValue());
}

void lowerAllToAll(AllToAllOp op, Lowering &l) {
  SmallVector<View, 3> sent, received;
  for (auto [input, output] :
       llvm::zip_equal(op.getInputs(), op.getOutputs())) {
    sent.push_back(cut(l.view(input), op.getTo(), groupSize(op, l)));
    received.push_back(cut(l.allocate(output), op.getFrom(), groupSize(op, l)));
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

void addCollectiveRules(LoweringRules &rules) {
  rules.add(lowerAllToAll);
  rules.add(lowerAllGather);
  rules.add(lowerReduceScatter);
  rules.add(lowerAllReduce);
  rules.add(lowerSlice);
}

} // namespace spcc::lowering
