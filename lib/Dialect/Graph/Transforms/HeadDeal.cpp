#include "HeadDeal.h"

#include "Policy.h"

using namespace mlir;

namespace spcc::graph {

std::optional<HeadDeal> HeadDeal::of(SequenceMixingOpInterface op,
                                     int64_t sharedHeads) {
  MeshAttr mesh = getMesh(op);
  int64_t heads = op.getHeadCount(), tp = mesh.getDegree(axis_names::tensor);
  if (heads % tp != 0) {
    op.emitOpError("has heads that tp does not divide");
    return std::nullopt;
  }
  int64_t ranks = tp * mesh.getSize(getSequenceAxes(mesh));
  auto firstHead = [&](int64_t rank) { return rank * heads / ranks; };
  auto sharedBy = [&](int64_t head) { return head / (heads / sharedHeads); };
  int64_t slots = llvm::divideCeilSigned(heads, ranks), sharedSlots = 1;
  for (int64_t rank = 0; rank < ranks; ++rank)
    if (firstHead(rank) < firstHead(rank + 1))
      sharedSlots = std::max(sharedSlots, sharedBy(firstHead(rank + 1) - 1) -
                                              sharedBy(firstHead(rank)) + 1);

  HeadDeal deal{.ranks = ranks,
                .tp = tp,
                .heads = HeadTable(ranks * slots, -1),
                .sharedHeads = HeadTable(ranks * sharedSlots, -1),
                .sharedSlots = HeadTable(ranks * slots, -1),
                .outputs = HeadTable(heads)};
  for (int64_t rank = 0; rank < ranks; ++rank) {
    int64_t first = firstHead(rank);
    for (int64_t head = first; head < firstHead(rank + 1); ++head) {
      int64_t slot = rank * slots + head - first;
      int64_t shared = rank * sharedSlots + sharedBy(head) - sharedBy(first);
      deal.heads[slot] = static_cast<int32_t>(head);
      deal.sharedHeads[shared] = static_cast<int32_t>(sharedBy(head));
      deal.sharedSlots[slot] = static_cast<int32_t>(shared);
      deal.outputs[head] = static_cast<int32_t>(slot);
    }
  }
  return deal;
}

// Where tp divides the heads, the deal repeats on each tp rank, so the start of
// the table describes them all and no head leaves its tp rank.
Value HeadDeal::gather(OpBuilder &builder, Location loc, Value input,
                       ArrayRef<int32_t> table) const {
  RankedTensorType type = tensorType(input);
  if (llvm::equal(table, llvm::seq<int64_t>(type.getDimSize(headDim))))
    return input;
  int64_t groups = type.getDimSize(headDim) % tp == 0 ? tp : 1;
  SmallVector<int64_t> shape(type.getShape());
  shape[headDim] = std::ssize(table);
  return GatherHeadsOp::create(builder, loc, type.clone(shape), input,
                               table.take_front(table.size() / groups), groups);
}

} // namespace spcc::graph
