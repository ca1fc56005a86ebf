#include "FusedBody.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace spcc::graph {
namespace {

Value inlineMap(MapOp op, ValueRange operands, OpBuilder &builder) {
  IRMapping copies;
  copies.map(op.getBody()->getArguments(), operands);
  for (Operation &inner : op.getBody()->without_terminator())
    builder.clone(inner, copies);
  return copies.lookup(op.getBody()->back().getOperand(0));
}

/// One element of the op's result. A sum over any dimension but the last is
/// left to whoever stores it.
Value buildElement(Operation *op, ValueRange operands, OpBuilder &builder) {
  if (auto map = dyn_cast<MapOp>(op))
    return inlineMap(map, operands, builder);
  if (isa<StopGradientOp>(op))
    return operands[0];
  if (auto scale = dyn_cast<ScaleOp>(op))
    return (Scalar(operands[0]) * scale.getFactor().convertToDouble())
        .getValue();
  if (!isReduction(op))
    return (Scalar(operands[0]) + Scalar(operands[1])).getValue();
  if (tensorType(op->getOperand(0)).getShape().back() ==
      tensorType(op->getResult(0)).getShape().back())
    return operands[0];
  return AcrossOp::create(builder, op->getLoc(), builder.getF32Type(),
                          isa<MaxOp>(op) ? Reduction::Max : Reduction::Sum,
                          operands[0]);
}

/// A value is used as it would have been stored. So its users compute the same
/// bits however ops are grouped, and so also under recomputation.
Value roundLike(Value tensor, Value element, OpBuilder &builder) {
  Type stored = tensorType(tensor).getElementType();
  if (stored.isF32())
    return element;
  Value narrow =
      arith::TruncFOp::create(builder, tensor.getLoc(), stored, element);
  return arith::ExtFOp::create(builder, tensor.getLoc(), element.getType(),
                               narrow);
}

} // namespace

bool canBeFused(Operation *op) {
  if (auto add = dyn_cast<AddOp>(op))
    return isPerToken(add.getType()) && Sharding::of(add).partial.empty();
  if (auto scale = dyn_cast<ScaleOp>(op))
    return isPerToken(scale.getType());
  return needsGeneratedKernel(op) || isa<AddBiasOp, BiasGradOp>(op);
}

SmallVector<Value> findInputs(const Members &members) {
  llvm::SetVector<Value> inputs;
  for (Operation *op : members)
    for (Value operand : op->getOperands())
      if (!members.contains(operand.getDefiningOp()))
        inputs.insert(operand);
  return inputs.takeVector();
}

SmallVector<Value> findOutputs(const Members &members) {
  SmallVector<Value> outputs;
  for (Operation *op : members)
    if (op->use_empty() || !llvm::all_of(op->getUsers(), [&](Operation *user) {
          return members.contains(user);
        }))
      outputs.push_back(op->getResult(0));
  return outputs;
}

FusedOp replaceWithFused(const Members &members, RankedTensorType domain) {
  SmallVector<Value> inputs = findInputs(members),
                     outputs = findOutputs(members);
  Location loc = members.front()->getLoc();
  IRRewriter builder(members.back());
  auto fused = FusedOp::create(builder, loc, ValueRange(outputs).getTypes(),
                               inputs, domain, /*packs=*/false, IntegerAttr());
  Block *body = builder.createBlock(&fused.getRegion());
  IRMapping exact, rounded;
  for (Value input : inputs)
    rounded.map(input, body->addArgument(builder.getF32Type(), loc));
  auto lookUp = [](const IRMapping &mapping, ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return mapping.lookup(value); });
  };
  for (Operation *op : members) {
    Value result = op->getResult(0);
    exact.map(result,
              buildElement(op, lookUp(rounded, op->getOperands()), builder));
    rounded.map(result, roundLike(result, exact.lookup(result), builder));
  }
  YieldOp::create(builder, loc, lookUp(exact, outputs));
  DominanceInfo dominance;
  eliminateCommonSubExpressions(builder, dominance, fused);
  pruneBody(*body, inputs);
  fused->setOperands(inputs);

  for (auto [output, result] : llvm::zip_equal(outputs, fused.getOutputs()))
    output.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(members))
    op->erase();
  return fused;
}

} // namespace spcc::graph
