#include "Activations.h"

using namespace mlir;

namespace spcc::graph {

bool isWeight(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa<ReshardOp, AllGatherOp>(op))
    return isWeight(op->getOperand(0));
  if (op->hasTrait<Primitive>() || isa<FusedOp>(op))
    return !isPerToken(value.getType()) && op->getNumOperands() > 0 &&
           llvm::all_of(op->getOperands(), isWeight);
  return isa<ParameterOp, ReadOp, UnpackOp, WidenOp>(op);
}

DenseSet<Value> findActivations(ProgramOp program) {
  DenseSet<Value> activations;
  for (Operation *op : listOps(program))
    if (!isa<OutputLayerOpInterface>(op) &&
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return activations.contains(operand) || isWeight(operand);
        }))
      for (Value result : op->getResults())
        if (tensorType(result).getRank() > tokenDims && !isWeight(result) &&
            !tensorType(result).getElementType().isInteger())
          activations.insert(result);
  return activations;
}

/// Adds `op`, which makes or uses `cause`, to the MLP. Returns false if the op
/// can be no part of one.
static bool grow(Mlp &mlp, Operation *op, Value cause) {
  mlp.ops.insert(op);
  auto takeIn = [&](ValueRange values) {
    for (Value value : values)
      if (!isWeight(value) && !tensorType(value).getElementType().isInteger())
        mlp.inside.insert(value);
  };
  if (op->hasTrait<Pointwise>()) {
    takeIn(op->getOperands());
    takeIn(op->getResults());
    return true;
  }
  // The results of one GEMM lie side by side, and so do their gradients.
  if (cause.getDefiningOp() == op)
    takeIn(op->getResults());
  else if (isa<LinearInputGradOp>(op))
    takeIn(op->getOperands());
  else if (auto grad = dyn_cast<LinearWeightGradOp>(op);
           grad && cause != grad.getInput())
    takeIn(grad.getGradients());
  return op->hasTrait<Projection>();
}

SmallVector<Mlp, 0> findMlps(ProgramOp program) {
  SmallVector<Mlp, 0> mlps;
  DenseSet<Operation *> seen;
  for (Operation *seed : listOps(program)) {
    if (!seed->hasTrait<Nonlinearity>() || seen.contains(seed) ||
        isWeight(seed->getResult(0)))
      continue;
    Mlp mlp;
    bool isBounded = grow(mlp, seed, {});
    for (size_t next = 0; isBounded && next < mlp.inside.size(); ++next) {
      Value value = mlp.inside[next];
      isBounded = grow(mlp, value.getDefiningOp(), value);
      for (Operation *user : value.getUsers())
        isBounded &= grow(mlp, user, value);
    }
    seen.insert_range(mlp.ops);
    if (isBounded)
      mlps.push_back(std::move(mlp));
  }
  return mlps;
}

} // namespace spcc::graph
