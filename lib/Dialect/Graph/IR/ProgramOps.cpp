// Verifiers of programs, inputs, parameters and variables.

#include "spcc/Dialect/Graph/IR/Regions.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace spcc::graph;

/// A module with no mesh has one rank, along whatever axes are named.
static LogicalResult verifyEncoding(Type any, Location loc, MeshAttr mesh) {
  auto type = dyn_cast<RankedTensorType>(any);
  if (!type || !type.getEncoding())
    return success();
  auto attribute = dyn_cast<ShardingAttr>(type.getEncoding());
  if (!attribute || std::ssize(attribute.getDims()) != type.getRank())
    return emitError(loc)
           << type << " must have a sharding with an entry for each dimension";

  Sharding sharding = Sharding::of(type);
  Axes named = sharding.partial;
  for (const Axes &axes : sharding.dims)
    llvm::append_range(named, axes);
  for (Axis axis : named)
    if (!mesh.getAxes().empty() && !llvm::is_contained(mesh.getAxes(), axis))
      return emitError(loc) << "the mesh has no axis " << axis.getValue();
  if (sharding.rounds > 0 &&
      countLocalTokens(type, mesh) % sharding.rounds != 0)
    return emitError(loc) << "a rank's tokens cannot be dealt in "
                          << sharding.rounds << " equal rounds";
  return success();
}

/// The parameters of each of a checkpoint's tensors must cover it once, or the
/// export would have holes.
static LogicalResult verifyParts(MutableArrayRef<ParameterOp> parts) {
  llvm::stable_sort(parts, [](ParameterOp a, ParameterOp b) {
    return a.getCheckpoint().getStart() < b.getCheckpoint().getStart();
  });
  CheckpointAttr first = parts.front().getCheckpoint();
  int64_t end = 0;
  for (ParameterOp part : parts) {
    CheckpointAttr own = part.getCheckpoint();
    if (own.getStart() < end)
      return part.emitError()
             << "parameter " << own.getName() << " is defined twice. "
             << "To tie weights, use one value twice.";
    if (own.getShape() != first.getShape() ||
        own.getTransposed() != first.getTransposed())
      return part.emitOpError()
             << "disagrees on the shape of " << own.getName();
    if (own.getStart() > end)
      break;
    end += part.getType().getNumElements();
  }
  if (end != ShapedType::getNumElements(first.getShape()))
    return parts.back().emitOpError(
        "must have as many elements as the checkpoint's "
        "tensor, alone or with its other parts");
  return success();
}

LogicalResult ProgramOp::verifyRegions() {
  llvm::StringSet<> outputs;
  llvm::MapVector<StringAttr, SmallVector<ParameterOp, 1>> trained, frozen;
  DenseSet<Attribute> frozenKeys;
  SmallVector<Operation *> ops = listOps(*this);
  DenseSet<Type> checkedTypes;
  MeshAttr mesh = getMesh(*this);
  for (Operation &op : llvm::make_pointee_range(ops)) {
    if (op.getDialect() != (*this)->getDialect())
      return op.emitOpError("is not an op of the graph dialect");
    // MLIR would keep a misspelt attribute, and nothing would read it.
    if (DictionaryAttr unknown = op.getDiscardableAttrDictionary();
        !unknown.empty())
      return op.emitOpError() << "has no attribute '"
                              << unknown.begin()->getName().getValue() << "'";
    for (Value result : op.getResults())
      if (checkedTypes.insert(result.getType()).second &&
          failed(verifyEncoding(result.getType(), op.getLoc(), mesh)))
        return failure();
    if (auto parameter = dyn_cast<ParameterOp>(op)) {
      CheckpointAttr checkpoint = parameter.getCheckpoint();
      if (!parameter.getFrozen())
        trained[checkpoint.getName()].push_back(parameter);
      else if (frozenKeys.insert(checkpoint).second)
        frozen[checkpoint.getName()].push_back(parameter);
    }
    if (auto output = dyn_cast<OutputOp>(op))
      if (!output.getMembers() && !outputs.insert(output.getName()).second)
        return op.emitError()
               << "output " << output.getNameAttr() << " is defined twice";
  }
  for (auto *tensors : {&trained, &frozen})
    for (auto &[name, parts] : *tensors)
      if (failed(verifyParts(parts)))
        return failure();
  return success();
}

std::string InputOp::getInputName() {
  std::optional<uint64_t> variant = getWindow() ? getWindow() : getPadToken();
  return stringifyInputRole(getRole()).str() +
         (variant ? "/" + std::to_string(*variant) : "");
}

LogicalResult InputOp::verify() {
  bool needsWindow = getRole() == InputRole::IsLong;
  if (needsWindow && !getWindow())
    return emitOpError("is_long must have a window");
  if (getWindow() && ((getRole() != InputRole::Mask && !needsWindow) ||
                      *getWindow() < 1 || *getWindow() > INT32_MAX))
    return emitOpError(
        "may have a window only as a mask or as is_long, and of at least 1");
  if (getPadToken() &&
      (getRole() != InputRole::Positions || *getPadToken() >= INT32_MAX))
    return emitOpError(
        "may have a pad_token only as positions, and of at least 0");
  if (getBidirectional() && getRole() != InputRole::Mask)
    return emitOpError("may be bidirectional only as a mask");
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
  case InputRole::TokenTypes:
  case InputRole::IsLong:
  case InputRole::IsToken:
  case InputRole::Starts:
  case InputRole::AnswerRanks:
  case InputRole::Noise:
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
  case InputRole::RowWeights:
    return expect(type.getRank() == 2 && type.getDimSize(1) == 1 &&
                      element.isF32(),
                  "tensor<?x1xf32>");
  case InputRole::Optimizer:
    return expect(type.getShape().equals(optimizerSettings) && element.isF32(),
                  "tensor<8xf32>");
  }
  llvm_unreachable("unknown input role");
}

LogicalResult ParameterOp::verify() {
  RankedTensorType type = tensorType(getResult());
  if (std::ssize(getAxes()) != type.getRank())
    return emitOpError("must name each of its dimensions");
  if (type.getElementType().isInteger() && !getMembers())
    return emitOpError("must hold floating-point numbers");
  if (!type.hasStaticShape())
    return emitOpError("must have a number for each dimension");
  return success();
}

LogicalResult VariableOp::verify() {
  if (!getType().hasStaticShape())
    return emitOpError("must have a number for each dimension");
  return verifyEncoding(getType(), getLoc(), getMesh(*this));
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

LogicalResult AdamWOp::verify() {
  if (getRounded() && getWeights())
    return emitOpError("rounds its weights to a variable or to its result, "
                       "not both");
  return success();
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
