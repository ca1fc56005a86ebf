#include "HeadDeal.h"
#include "schema/Dropout.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_LOWERATTENTIONPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// A salt follows its head to whichever rank that is dealt to.
DenseI32ArrayAttr dealSalts(AttentionOp op, HeadTable heads) {
  if (!op.getNoise())
    return {};
  for (int32_t &head : heads)
    head = static_cast<int32_t>(sprun::scramble(op.getSalt() + head));
  return DenseI32ArrayAttr::get(op.getContext(), heads);
}

/// Null after an error.
DealAttr lower(AttentionOp op) {
  int64_t kvHeads = tensorType(op.getKey()).getDimSize(headDim);
  std::optional<HeadDeal> deal = HeadDeal::of(op, kvHeads);
  if (!deal)
    return {};
  OpBuilder builder(op);
  auto gather = [&](Value input, const HeadTable &table) {
    return deal->gather(builder, op.getLoc(), input, table);
  };
  Value query = gather(op.getQuery(), deal->heads);
  Value key = gather(op.getKey(), deal->sharedHeads);
  Value value = gather(op.getValue(), deal->sharedHeads);

  ArrayRef<int64_t> shape = tensorType(query).getShape();
  auto statistics =
      RankedTensorType::get({shape[rowDim], shape[headDim], shape[sequenceDim]},
                            builder.getF32Type());
  SmallVector<int64_t> outputShape(shape);
  outputShape.back() = tensorType(value).getShape().back();
  auto flashMask = FlashMaskOp::create(
      builder, op.getLoc(), tensorType(query).clone(outputShape), statistics,
      query, key, value, op.getMask(), op.getExtras(), op.getScale(),
      deal->sharedSlots, op.getDropoutAttr(), dealSalts(op, deal->heads),
      op.getSoftCapAttr(),
      op.getSinks() ? builder.getDenseI32ArrayAttr(deal->heads) : nullptr);
  op.replaceAllUsesWith(gather(flashMask.getResult(), deal->outputs));
  op.erase();
  return DealAttr::get(builder.getContext(), std::ssize(deal->outputs), kvHeads,
                       deal->ranks, std::ssize(deal->heads) / deal->ranks,
                       std::ssize(deal->sharedHeads) / deal->ranks);
}

struct LowerAttention : impl::LowerAttentionPassBase<LowerAttention> {
  void runOnOperation() override {
    DealAttr worst;
    WalkResult result = getOperation().walk([&](AttentionOp op) {
      DealAttr deal = lower(op);
      if (!deal)
        return WalkResult::interrupt();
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
