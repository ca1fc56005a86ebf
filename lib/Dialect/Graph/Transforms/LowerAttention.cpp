#include "Policy.h"
#include "schema/Dropout.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_LOWERATTENTIONPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

using Table = SmallVector<int32_t>;

/// Tables over all heads of all ranks, with -1 for padding.
struct Deal {
  /// The original head in each slot.
  Table queries, keys;
  /// The KV slot that each query slot reads.
  Table kvSlots;
  /// The slot of each original query head.
  Table outputs;
};

Deal dealHeads(int64_t heads, int64_t kvHeads, int64_t ranks) {
  auto firstHead = [&](int64_t rank) { return rank * heads / ranks; };
  auto kvHeadOf = [&](int64_t head) { return head / (heads / kvHeads); };
  int64_t querySlots = llvm::divideCeilSigned(heads, ranks), kvSlots = 1;
  for (int64_t rank = 0; rank < ranks; ++rank)
    if (firstHead(rank) < firstHead(rank + 1))
      kvSlots = std::max(kvSlots, kvHeadOf(firstHead(rank + 1) - 1) -
                                      kvHeadOf(firstHead(rank)) + 1);

  Deal deal{Table(ranks * querySlots, -1), Table(ranks * kvSlots, -1),
            Table(ranks * querySlots, -1), Table(heads)};
  for (int64_t rank = 0; rank < ranks; ++rank) {
    int64_t first = firstHead(rank);
    for (int64_t head = first; head < firstHead(rank + 1); ++head) {
      int64_t slot = rank * querySlots + head - first;
      int64_t kvSlot = rank * kvSlots + kvHeadOf(head) - kvHeadOf(first);
      deal.queries[slot] = static_cast<int32_t>(head);
      deal.keys[kvSlot] = static_cast<int32_t>(kvHeadOf(head));
      deal.kvSlots[slot] = static_cast<int32_t>(kvSlot);
      deal.outputs[head] = static_cast<int32_t>(slot);
    }
  }
  return deal;
}

/// Where `groups` divides the heads, the deal repeats in each group, so the
/// start of `table` describes them all and no head leaves its tp rank.
Value gatherHeads(OpBuilder &builder, Location loc, Value input,
                  ArrayRef<int32_t> table, int64_t groups) {
  RankedTensorType type = tensorType(input);
  if (llvm::equal(table, llvm::seq<int64_t>(type.getDimSize(headDim))))
    return input;
  if (type.getDimSize(headDim) % groups != 0)
    groups = 1;
  SmallVector<int64_t> shape(type.getShape());
  shape[headDim] = std::ssize(table);
  return GatherHeadsOp::create(builder, loc, type.clone(shape), input,
                               table.take_front(table.size() / groups), groups);
}

/// A salt follows its head to whichever rank that is dealt to.
DenseI32ArrayAttr dealSalts(AttentionOp op, Table heads) {
  if (!op.getNoise())
    return {};
  for (int32_t &head : heads)
    head = static_cast<int32_t>(sprun::scramble(op.getSalt() + head));
  return DenseI32ArrayAttr::get(op.getContext(), heads);
}

DealAttr lower(AttentionOp op, MeshAttr mesh) {
  OpBuilder builder(op);
  int64_t tp = mesh.getDegree(axis_names::tensor);
  auto gather = [&](Value input, const Table &table) {
    return gatherHeads(builder, op.getLoc(), input, table, tp);
  };
  int64_t heads = tensorType(op.getQuery()).getDimSize(headDim);
  int64_t kvHeads = tensorType(op.getKey()).getDimSize(headDim);
  int64_t ranks = tp * mesh.getSize(getSequenceAxes(mesh));
  Deal deal = dealHeads(heads, kvHeads, ranks);
  Value query = gather(op.getQuery(), deal.queries);
  Value key = gather(op.getKey(), deal.keys);
  Value value = gather(op.getValue(), deal.keys);

  ArrayRef<int64_t> shape = tensorType(query).getShape();
  auto statistics =
      RankedTensorType::get({shape[rowDim], shape[headDim], shape[sequenceDim]},
                            builder.getF32Type());
  auto flashMask = FlashMaskOp::create(
      builder, op.getLoc(), query.getType(), statistics, query, key, value,
      op.getMask(), op.getExtras(), op.getScale(), deal.kvSlots,
      op.getDropoutAttr(), dealSalts(op, deal.queries), op.getSoftCapAttr(),
      op.getSinks() ? builder.getDenseI32ArrayAttr(deal.queries) : nullptr);
  op.replaceAllUsesWith(gather(flashMask.getResult(), deal.outputs));
  op.erase();
  return DealAttr::get(mesh.getContext(), heads, kvHeads, ranks,
                       std::ssize(deal.queries) / ranks,
                       std::ssize(deal.keys) / ranks);
}

struct LowerAttention : impl::LowerAttentionPassBase<LowerAttention> {
  void runOnOperation() override {
    MeshAttr mesh = getMesh(getOperation());
    DealAttr worst;
    WalkResult result = getOperation().walk([&](AttentionOp op) {
      if (tensorType(op.getQuery()).getDimSize(headDim) %
              mesh.getDegree(axis_names::tensor) !=
          0)
        return WalkResult(op.emitOpError("has heads that tp does not divide"));
      DealAttr deal = lower(op, mesh);
      if (!worst || deal.getImbalance() > worst.getImbalance())
        worst = deal;
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
    else if (worst)
      getOperation()->setAttr(dealAttrName, worst);
  }
};

} // namespace
} // namespace spcc::graph
