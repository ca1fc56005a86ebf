#include "FusedBody.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace spcc::graph {

/// An op with a kernel of its own is generated too if that spares its result a
/// trip through memory on the way to FP8.
static bool isRoundedAtOnce(Operation *op) {
  auto norm = dyn_cast<AddNormOp>(op);
  return (isa<RmsNormOp, SwiGluOp, SwiGluGradOp>(op) ||
          (norm && !norm.getBias())) &&
         llvm::any_of(op->getUsers(), [](Operation *user) {
           return isa<ToFp8Op>(user) && canBeFused(user);
         });
}

bool canBeFused(Operation *op) {
  if (auto add = dyn_cast<AddOp>(op))
    return isPerToken(add.getType()) && Sharding::of(add).partial.empty();
  if (auto scale = dyn_cast<ScaleOp>(op))
    return isPerToken(scale.getType());
  // A kernel reduces one dimension, and a scale is for all of a token.
  if (auto rounding = dyn_cast<ToFp8Op>(op))
    return llvm::all_equal(rounding.getInputs().getTypes()) &&
           getFeatures(op->getOperand(0).getType()).size() == 1;
  return needsGeneratedKernel(op) || isa<AddBiasOp, BiasGradOp>(op) ||
         isRoundedAtOnce(op);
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
    for (Value result : op->getResults())
      if (op->use_empty() ||
          !llvm::all_of(result.getUsers(), [&](Operation *user) {
            return members.contains(user);
          }))
        outputs.push_back(result);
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
  DenseMap<Value, Value> exact, rounded;
  for (Value input : inputs)
    rounded[input] = body->addArgument(builder.getF32Type(), loc);
  for (Operation *op : members) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return Scalar(rounded.at(operand));
    });
    for (auto [result, element] : llvm::zip_equal(
             op->getResults(), buildElements(op, operands, *body))) {
      exact[result] = element.getValue();
      rounded[result] = roundLike(result, element).getValue();
    }
  }
  YieldOp::create(builder, loc, llvm::map_to_vector(outputs, [&](Value output) {
                    return exact.at(output);
                  }));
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
