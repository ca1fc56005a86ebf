// The verifiers, sharding rules and gradients of the recurrent ops. In the
// rules, h is the heads, D and E their sizes, F and G the filters' heads and W
// the taps.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "schema/RecurrentLayout.h"

using namespace mlir;
using namespace spcc::graph;

static int64_t countHeads(Value value) {
  return tensorType(value).getDimSize(headDim);
}

static LogicalResult verifyStarts(Operation *op, Value starts) {
  if (auto input = starts.getDefiningOp<InputOp>();
      input && input.getRole() != InputRole::Starts)
    return op->emitOpError("must take the input starts");
  return success();
}

/// A table has an entry for each of `heads`, which is -1 or below `limit`.
static bool isTableOf(ArrayRef<int32_t> table, int64_t heads, int64_t limit) {
  return std::ssize(table) == heads && llvm::all_of(table, [&](int32_t head) {
           return head >= -1 && head < limit;
         });
}

static LogicalResult verifyFilters(Operation *op, Value input, Value filters,
                                   DenseI32ArrayAttr table) {
  ArrayRef<int64_t> shape = tensorType(filters).getShape();
  if (table ? !isTableOf(table, countHeads(input), shape.front())
            : shape.front() != countHeads(input))
    return op->emitOpError("must have filters for each head");
  if (shape.back() > sprun::maxConvTaps)
    return op->emitOpError()
           << "must have at most " << sprun::maxConvTaps << " taps";
  return success();
}

LogicalResult ShortConvOp::verify() {
  if (failed(verifyStarts(*this, getStarts())))
    return failure();
  return verifyFilters(*this, getInput(), getFilters(), getFilterHeadsAttr());
}

LogicalResult DeltaRuleOp::verify() {
  int64_t heads = countHeads(getValue()), keyHeads = countHeads(getKey());
  if (getKeyHeads() ? !isTableOf(*getKeyHeads(), heads, keyHeads)
                    : keyHeads < 1 || heads % keyHeads != 0)
    return emitOpError() << "has " << heads << " value heads, which "
                         << keyHeads << " key heads cannot share evenly";
  if (tensorType(getDecay()).getShape().back() != 1)
    return emitOpError("must have one decay and one strength for each head");
  if (failed(verifyStarts(*this, getStarts())) ||
      failed(verifyFilters(*this, getKey(), getKeyFilters(),
                           getKeyFilterHeadsAttr())))
    return failure();
  return verifyFilters(*this, getValue(), getValueFilters(),
                       getValueFilterHeadsAttr());
}

SmallVector<OpOperand *> ShortConvOp::getHeadOperands() {
  return {&getInputMutable()};
}

SmallVector<OpOperand *> ShortConvGradOp::getHeadOperands() {
  return {&getInputMutable(), &getGradientMutable()};
}

ResultRange ShortConvGradOp::getHeadResults() {
  return getOperation()->getResults().take_front();
}

SmallVector<OpOperand *> DeltaRuleOp::getHeadOperands() {
  return {&getValueMutable(), &getQueryMutable(), &getKeyMutable(),
          &getDecayMutable(), &getStrengthMutable()};
}

SmallVector<OpOperand *> DeltaRuleGradOp::getHeadOperands() {
  return {&getValueMutable(), &getQueryMutable(),    &getKeyMutable(),
          &getDecayMutable(), &getStrengthMutable(), &getGradientMutable()};
}

ResultRange DeltaRuleGradOp::getHeadResults() {
  return getOperation()->getResults().take_front(5);
}

ShardingRule ShortConvOp::getShardingRule() { return "bShD,bS,FDW->bShD"; }

ShardingRule ShortConvGradOp::getShardingRule() {
  return "bShD,bS,FDW,bShD->bShD,FDW+bh";
}

constexpr StringLiteral deltaRuleHeads = "bSh1D,bSh1D,bShE,bShO,bShO";

ShardingRule DeltaRuleOp::getShardingRule() {
  return {deltaRuleHeads + ",bS,FDW,FDW,GEW->bShE"};
}

ShardingRule DeltaRuleGradOp::getShardingRule() {
  return {deltaRuleHeads + ",bS,FDW,FDW,GEW,bShE->" + deltaRuleHeads +
          ",FDW+bh,FDW+bh,GEW+bh"};
}

/// Builds a gradient op that takes the operands and the attributes of `op`, and
/// has a result for each operand but the starts.
template <typename GradOp, typename OpType>
static LogicalResult differentiateRecurrent(OpType op,
                                            GradientBuilder &builder) {
  SmallVector<Value> operands(op->getOperands()), primals(operands);
  llvm::erase(primals, op.getStarts());
  operands.push_back(builder.getGradient(op.getResult()));
  auto types = llvm::map_to_vector(primals, [&](Value primal) -> Type {
    return tensorType(primal).clone(builder.getGradientElement(primal));
  });
  auto grad = builder.create<GradOp>(types, operands,
                                     op->getAttrDictionary().getValue());
  for (auto [primal, term] : llvm::zip_equal(primals, grad->getResults()))
    builder.addGradient(primal, term);
  return success();
}

LogicalResult ShortConvOp::buildGradient(GradientBuilder &builder) {
  return differentiateRecurrent<ShortConvGradOp>(*this, builder);
}

LogicalResult DeltaRuleOp::buildGradient(GradientBuilder &builder) {
  return differentiateRecurrent<DeltaRuleGradOp>(*this, builder);
}
