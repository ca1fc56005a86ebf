#include "HeadDeal.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_DEALRECURRENTHEADSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

void dealOperand(const HeadDeal &deal, OpOperand &use,
                 ArrayRef<int32_t> table) {
  OpBuilder builder(use.getOwner());
  use.set(deal.gather(builder, use.getOwner()->getLoc(), use.get(), table));
}

/// Gives the result a head for each slot, and its users the original heads.
void dealResult(const HeadDeal &deal, Value result) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  SmallVector<int64_t> shape(tensorType(result).getShape());
  shape[headDim] = std::ssize(deal.heads);
  result.setType(tensorType(result).clone(shape));
  OpBuilder builder(result.getContext());
  builder.setInsertionPointAfterValue(result);
  Value original = deal.gather(builder, result.getLoc(), result, deal.outputs);
  for (OpOperand *use : uses)
    use->set(original);
}

void widenToF32(OpOperand &use) {
  OpBuilder builder(use.getOwner());
  RankedTensorType type = tensorType(use.get());
  if (!type.getElementType().isF32())
    use.set(MapOp::create(builder, use.getOwner()->getLoc(),
                          type.clone(builder.getF32Type()), use.get(),
                          [](ArrayRef<Scalar> x) { return x[0]; }));
}

LogicalResult dealHeads(ShortConvOp op) {
  std::optional<HeadDeal> deal = HeadDeal::of(op, /*sharedHeads=*/1);
  if (!deal)
    return failure();
  dealOperand(*deal, op.getInputMutable(), deal->heads);
  op.setFilterHeads(deal->heads);
  dealResult(*deal, op.getResult());
  return success();
}

LogicalResult dealHeads(DeltaRuleOp op) {
  std::optional<HeadDeal> deal =
      HeadDeal::of(op, tensorType(op.getKey()).getDimSize(headDim));
  if (!deal)
    return failure();
  dealOperand(*deal, op.getQueryMutable(), deal->sharedHeads);
  dealOperand(*deal, op.getKeyMutable(), deal->sharedHeads);
  dealOperand(*deal, op.getValueMutable(), deal->heads);
  for (OpOperand *gate : {&op.getDecayMutable(), &op.getStrengthMutable()}) {
    widenToF32(*gate);
    dealOperand(*deal, *gate, deal->heads);
  }
  op.setKeyHeads(deal->sharedSlots);
  op.setKeyFilterHeads(deal->sharedHeads);
  op.setValueFilterHeads(deal->heads);
  dealResult(*deal, op.getResult());
  return success();
}

struct DealRecurrentHeads
    : impl::DealRecurrentHeadsPassBase<DealRecurrentHeads> {
  void runOnOperation() override {
    auto deal = [](auto op) { return WalkResult(dealHeads(op)); };
    if (getOperation()
            .walk([&](ShortConvOp op) { return deal(op); })
            .wasInterrupted() ||
        getOperation()
            .walk([&](DeltaRuleOp op) { return deal(op); })
            .wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
} // namespace spcc::graph
