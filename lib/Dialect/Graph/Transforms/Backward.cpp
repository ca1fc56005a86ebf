#include "Backward.h"

#include "Activations.h"

using namespace mlir;

namespace spcc::graph {

Backward::Backward(ProgramOp program, Value loss, Sharder &sharder)
    : program(program), sharder(sharder),
      builder(OpBuilder::atBlockEnd(program.getBody())),
      lossFactors({{loss, 1}}) {}

LogicalResult Backward::build() {
  SmallVector<Operation *> forward = listOps(program);
  for (Operation *op : forward)
    if (isa<StopGradientOp>(op) ||
        (!isa<ParameterOp>(op) &&
         llvm::none_of(op->getOperands(),
                       [&](Value operand) { return needsGradient(operand); })))
      constants.insert_range(op->getResults());
  for (Operation *op : llvm::reverse(forward)) {
    bool matters = llvm::any_of(op->getResults(), [&](Value result) {
      return getLossFactor(result) != 0 || terms.contains(result);
    });
    if (matters && op->hasTrait<SideLoss>())
      return emitError(op->getLoc(),
                       "a router's loss cannot be a term of the loss: "
                       "training adds it anyway, times its factor");
    if (isa<ParameterOp>(op) && getLossFactor(op->getResult(0)) != 0)
      return op->emitOpError("cannot be a term of the loss, which is a sum of "
                             "means over targets or pairs");
    if ((!matters && !op->hasTrait<SideLoss>()) || isa<ParameterOp>(op))
      continue;
    auto differentiable = dyn_cast<GradientOpInterface>(op);
    if (!differentiable)
      return op->emitOpError("has no gradient, but the loss depends on it");
    current = op;
    if (failed(differentiable.buildGradient(*this)))
      return failure();
  }
  return success();
}

Value Backward::getGradient(Value result) {
  auto found = terms.find(result);
  if (found == terms.end())
    return {};
  found->second = {sharder.sum(builder, getLoc(), found->second,
                               Sharding::of(result).withoutPartial())};
  return found->second.front();
}

SmallVector<SmallVector<Value>> Backward::getPartialTerms(ValueRange results) {
  SmallVector<SmallVector<Value>> lists;
  SmallVector<Value> all;
  for (Value result : results)
    all.append(lists.emplace_back(terms.lookup(result)));
  Axes partial = getCommonPartial(all);
  for (auto [result, list] : llvm::zip_equal(results, lists))
    for (Value &term : list)
      term = sharder.reshard(term, {Sharding::of(result).dims, partial});
  return lists;
}

Type Backward::getGradientElement(Value value) const {
  return isWeight(value) ? Float32Type::get(value.getContext())
                         : tensorType(value).getElementType();
}

void Backward::addGradient(Value operand, Value term) {
  if (needsGradient(operand))
    terms[operand].push_back(term);
}

void Backward::passGradient(Value result, Value operand) {
  if (double factor = getLossFactor(result); factor != 0)
    addLossFactor(operand, factor);
  for (Value term : terms.lookup(result))
    addGradient(operand, term);
}

void Backward::shard(Operation *op) {
  if (auto ruled = dyn_cast<ShardingRuleOpInterface>(op))
    sharder.shard(ruled);
}

} // namespace spcc::graph
