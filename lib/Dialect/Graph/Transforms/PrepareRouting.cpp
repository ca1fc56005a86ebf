#include "Rewrites.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_PREPAREROUTINGPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// Whether the operand is a router's score, probability or weight.
bool isRoutingUse(OpOperand &use) {
  if (auto experts = dyn_cast<ExpertsOp>(use.getOwner()))
    return &use == &experts.getWeightsMutable();
  return isa<TopKOp, TakeOp, RouterLossOp>(use.getOwner()) &&
         !tensorType(use.get()).getElementType().isInteger();
}

RankedTensorType widenedType(Value value) {
  return tensorType(value).clone(Float32Type::get(value.getContext()));
}

/// Makes f32 all that primitives compute on the way to a routing op. A value
/// that must stay as it is, such as a GEMM's result, gets a copy.
void keepRoutingInF32(ProgramOp program) {
  DenseSet<Operation *> widened;
  auto takesF32 = [](OpOperand &use) {
    return isRoutingUse(use) || use.getOwner()->hasTrait<Primitive>();
  };
  auto wantsF32 = [&](OpOperand &use) {
    return isRoutingUse(use) || widened.contains(use.getOwner());
  };
  for (Operation &op : llvm::reverse(*program.getBody()))
    for (Value result : op.getResults()) {
      if (llvm::none_of(result.getUses(), wantsF32))
        continue;
      if (op.hasTrait<Primitive>() &&
          llvm::all_of(result.getUses(), takesF32)) {
        result.setType(widenedType(result));
        widened.insert(&op);
      } else if (tensorType(result).getElementType().isBF16() &&
                 llvm::any_of(result.getUses(), isRoutingUse)) {
        OpBuilder builder(op.getNextNode());
        result.replaceUsesWithIf(
            MapOp::create(builder, op.getLoc(), widenedType(result), result,
                          [](ArrayRef<Scalar> x) { return x[0]; }),
            isRoutingUse);
      }
    }
}

Value addRoutingInput(ProgramOp program, Location loc, InputRole role,
                      ArrayRef<int64_t> shape, Type element) {
  auto builder = OpBuilder::atBlockBegin(program.getBody());
  return InputOp::create(builder, loc, RankedTensorType::get(shape, element),
                         role, /*window=*/nullptr, /*pad_token=*/nullptr);
}

/// Each router's probabilities are summed where they are made, so that no layer
/// hands a later one more than a vector for each row.
void expandRouterLoss(RouterLossOp op, ProgramOp program, Value isToken) {
  OpBuilder builder(op);
  ArrayRef<int64_t> shape = tensorType(op.getProbabilities()[0]).getShape();
  auto perRow = RankedTensorType::get({shape[rowDim], shape.back()},
                                      builder.getF32Type());
  SmallVector<Value> sums;
  for (Value probabilities : op.getProbabilities()) {
    Location loc = probabilities.getLoc();
    builder.setInsertionPointAfterValue(probabilities);
    Value ofTokens = MapOp::create(
        builder, loc, probabilities.getType(),
        ValueRange{probabilities, isToken},
        [](ArrayRef<Scalar> x) { return select(x[1] > 0, x[0], 0); });
    sums.push_back(SumByRowOp::create(builder, loc, perRow, ofTokens));
  }
  Location loc = op.getLoc();
  builder.setInsertionPoint(op);
  Value total = sums.front();
  for (Value sum : llvm::drop_begin(sums))
    total = AddOp::create(builder, loc, perRow, total, sum);
  Value counts = CountByRowOp::create(builder, loc, perRow, op.getChoices());
  Value rowWeights = addRoutingInput(program, loc, InputRole::RowWeights,
                                     {shape[rowDim], 1}, builder.getF32Type());
  op.getLoss().replaceAllUsesWith(BalanceLossOp::create(
      builder, loc, op.getType(), total, counts, rowWeights,
      tensorType(op.getChoices()[0]).getShape().back(), op.getFactor()));
  op.erase();
}

struct PrepareRouting : impl::PrepareRoutingPassBase<PrepareRouting> {
  void runOnOperation() override {
    ProgramOp program = getForwardProgram(getOperation());
    if (!program || program.getOps<TopKOp>().empty())
      return;
    TopKOp first = *program.getOps<TopKOp>().begin();
    Value isToken =
        addRoutingInput(program, first.getLoc(), InputRole::IsToken,
                        first.getType().getShape().take_front(tokenDims),
                        first.getType().getElementType());
    for (auto op : program.getOps<TopKOp>())
      op.getIsTokenMutable().assign(isToken);
    for (auto op : program.getOps<ExpertsOp>())
      for (Value bias : op.getBiases())
        bias.setType(widenedType(bias));
    keepRoutingInF32(program);
    for (auto op : llvm::to_vector(program.getOps<RouterLossOp>()))
      expandRouterLoss(op, program, isToken);
  }
};

} // namespace
} // namespace spcc::graph
