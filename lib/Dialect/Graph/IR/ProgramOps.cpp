// Verifiers of programs, inputs, parameters and variables.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace spcc::graph;

static LogicalResult verifyEncoding(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.getEncoding())
    return success();
  auto sharding = dyn_cast<ShardingAttr>(type.getEncoding());
  if (sharding && std::ssize(sharding.getDims()) == type.getRank())
    return success();
  return emitError(value.getLoc())
         << type << " must have a sharding with an entry for each dimension";
}

LogicalResult ProgramOp::verifyRegions() {
  llvm::StringSet<> trained, frozen, outputs;
  for (Operation &op : *getBody()) {
    if (op.getDialect() != (*this)->getDialect())
      return op.emitOpError("is not an op of the graph dialect");
    for (Value result : op.getResults())
      if (failed(verifyEncoding(result)))
        return failure();
    if (auto parameter = dyn_cast<ParameterOp>(op)) {
      StringAttr name = parameter.getCheckpoint().getName();
      if (!(parameter.getFrozen() ? frozen : trained).insert(name).second)
        return op.emitError() << "parameter " << name << " is defined twice. "
                              << "To tie weights, use one value twice.";
    }
    if (auto output = dyn_cast<OutputOp>(op))
      if (!outputs.insert(output.getName()).second)
        return op.emitError()
               << "output " << output.getNameAttr() << " is defined twice";
  }
  return success();
}

LogicalResult InputOp::verify() {
  RankedTensorType type = getType();
  Type element = type.getElementType();
  auto expect = [&](bool holds, StringRef wanted) -> LogicalResult {
    if (holds)
      return success();
    return emitOpError() << stringifyInputRole(getRole()) << " must be a "
                         << wanted;
  };
  switch (getRole()) {
  case InputRole::Tokens:
  case InputRole::Positions:
    return expect(type.getRank() == 2 && element.isSignlessInteger(32),
                  "tensor<?x?xi32>");
  case InputRole::Mask:
    return expect(type.getRank() == 3 && type.getDimSize(1) == maskPlanes &&
                      element.isSignlessInteger(32),
                  "tensor<?x5x?xi32>");
  case InputRole::Targets:
    return expect(type.getRank() == 2 && isa<TargetsType>(element),
                  "tensor<?x?x!graph.targets>");
  case InputRole::Rankings:
    return expect(type.getRank() == 3 && type.getDimSize(1) == rankingPlanes &&
                      element.isF32(),
                  "tensor<?x4x?xf32>");
  case InputRole::Optimizer:
    return expect(type.getShape().equals(optimizerSettings) && element.isF32(),
                  "tensor<8xf32>");
  }
  llvm_unreachable("unknown input role");
}

LogicalResult ParameterOp::verify() {
  RankedTensorType type = tensorType(getResult());
  ArrayRef<int64_t> stored = getCheckpoint().getShape();
  if (std::ssize(getAxes()) != type.getRank())
    return emitOpError("must name each of its dimensions");
  if (!type.hasStaticShape() ||
      llvm::any_of(stored, [](int64_t extent) { return extent < 1; }) ||
      type.getNumElements() != ShapedType::getNumElements(stored))
    return emitOpError("must have as many elements as the checkpoint's tensor");
  return success();
}

/// Checks that `name` is a variable of `type`, precision aside if `rounds`.
static LogicalResult verifyVariable(Operation *user,
                                    SymbolTableCollection &symbols,
                                    FlatSymbolRefAttr name, Type type,
                                    bool rounds = false) {
  auto variable = symbols.lookupNearestSymbolFrom<VariableOp>(user, name);
  if (!variable)
    return user->emitOpError() << "refers to " << name << ", no variable";
  RankedTensorType stored = variable.getType();
  if (rounds)
    type = cast<ShapedType>(type).clone(stored.getElementType());
  if (type && type != stored)
    return user->emitOpError()
           << "takes " << name << " as " << type << ", but it is " << stored;
  return success();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariable(*this, symbols, getVariableAttr(), getType());
}

LogicalResult AssignOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariable(*this, symbols, getVariableAttr(), getValue().getType(),
                        /*rounds=*/true);
}

LogicalResult AccumulateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariable(*this, symbols, getVariableAttr(),
                        getValue().getType());
}

LogicalResult ClearOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyVariable(*this, symbols, getVariableAttr(), Type());
}

LogicalResult AdamWOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Type type = getGradient().getType();
  for (FlatSymbolRefAttr name :
       {getMasterAttr(), getFirstMomentAttr(), getSecondMomentAttr()})
    if (failed(verifyVariable(*this, symbols, name, type)))
      return failure();
  if (!getRounded())
    return success();
  return verifyVariable(*this, symbols, getRoundedAttr(), type,
                        /*rounds=*/true);
}
