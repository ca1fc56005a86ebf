// The primitives' builders, verifiers and sharding rules.

#include "Derivatives.h"
#include "schema/kernels/Generated.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;
using namespace spcc::graph;

void MapOp::build(OpBuilder &builder, OperationState &state, Type type,
                  ValueRange inputs, ScalarFunction function) {
  Block &body = state.addRegion()->emplaceBlock();
  SmallVector<Scalar> arguments;
  for (size_t index = 0; index < inputs.size(); ++index)
    arguments.emplace_back(
        body.addArgument(builder.getF32Type(), state.location));
  Value result = function(arguments).materialise(body, state.location);
  OpBuilder atEnd(builder.getContext());
  atEnd.setInsertionPointToEnd(&body);
  YieldOp::create(atEnd, state.location, result);
  SmallVector<Value> used(inputs);
  pruneBody(body, used);
  state.addOperands(used);
  state.addTypes(type);
}

LogicalResult MapOp::verify() {
  // Its gradient has one more.
  constexpr size_t most = sprun::kernels::maxGeneratedReads - 1;
  if (getInputs().size() > most + !isInForwardProgram(*this))
    return emitOpError() << "may have at most " << most << " operands";
  return success();
}

LogicalResult MapOp::verifyRegions() {
  if (failed(verifyScalarBody(*this, getInputs().size(), 1)))
    return failure();
  for (Operation &op : getBody()->without_terminator()) {
    if (!hasDerivative(&op))
      return op.emitOpError("cannot be in a map. docs/graphs.md lists the ops "
                            "that can.");
    if (Type type = op.getResult(0).getType();
        !type.isF32() && !type.isSignlessInteger(1))
      return op.emitOpError("must give an f32 or an i1 in a map");
  }
  return success();
}

LogicalResult FusedOp::verifyRegions() {
  return verifyScalarBody(*this, getInputs().size(), getOutputs().size());
}

static int64_t widthOf(Value value) {
  return tensorType(value).getShape().back();
}

LogicalResult MaxOp::verify() {
  if (widthOf(getResult()) != 1)
    return emitOpError("must have a result whose last dimension is 1");
  return success();
}

static LogicalResult verifyParts(Operation *op, ValueRange parts, Value whole) {
  int64_t total = 0;
  for (Value part : parts)
    total += widthOf(part);
  if (total != widthOf(whole))
    return op->emitOpError() << "has parts whose last dimensions add up to "
                             << total << ", not " << widthOf(whole);
  return success();
}

LogicalResult SplitOp::verify() {
  return verifyParts(*this, getParts(), getInput());
}

LogicalResult ConcatOp::verify() {
  return verifyParts(*this, getParts(), getResult());
}

LogicalResult RegroupOp::verify() {
  ArrayRef<int64_t> from = getFeatures(getInput().getType()),
                    to = getFeatures(getType());
  if (ShapedType::isDynamicShape(from) || ShapedType::isDynamicShape(to) ||
      ShapedType::getNumElements(from) != ShapedType::getNumElements(to))
    return emitOpError("must keep the number of a token's features");
  return success();
}

/// The factors of a tensor that broadcasts to `domain`. One that is stretched
/// is a capital, which no other dimension shares.
static std::string broadcastTerm(Type type, Type domain) {
  ArrayRef<int64_t> own = getFeatures(type), all = getFeatures(domain);
  std::string term = isPerToken(type) && isPerToken(domain) ? "bs" : "";
  for (size_t back = std::min(own.size(), all.size()); back > 0; --back) {
    bool stretches = own.end()[-back] == 1 && all.end()[-back] != 1;
    term += (stretches ? "IJ" : "ij")[2 - back];
  }
  return term;
}

/// Features are only cut evenly: a function of padding would not be zero.
static ShardingRule withoutPadding(const std::string &spec, Type domain) {
  ShardingRule rule(spec);
  for (auto [factor, extent] :
       llvm::zip(StringRef("ji"), llvm::reverse(getFeatures(domain))))
    rule.groups[factor] = extent;
  return rule;
}

ShardingRule MapOp::getShardingRule() {
  SmallVector<std::string> terms;
  for (Type input : getInputs().getTypes())
    terms.push_back(broadcastTerm(input, getType()));
  ShardingRule rule = withoutPadding(llvm::join(terms, ",") + "->" +
                                         broadcastTerm(getType(), getType()),
                                     getType());
  // The notation cannot tell no operand from a scalar.
  rule.operands.truncate(terms.size());
  return rule;
}

ShardingRule SumOp::getShardingRule() {
  Type domain = getInput().getType();
  std::string all = broadcastTerm(domain, domain),
              kept = broadcastTerm(getType(), domain), summed = all;
  llvm::erase_if(summed,
                 [&](char one) { return StringRef(kept).contains(one); });
  return withoutPadding(all + "->" + kept + "+" + summed, domain);
}

ShardingRule StopGradientOp::getShardingRule() {
  Type type = getInput().getType();
  std::string all = broadcastTerm(type, type);
  return withoutPadding(all + "->" + all, type);
}

/// Activations like `model`, each with its own extent in a last dimension that
/// is whole.
static std::string wholeRows(Value model, size_t count, size_t firstExtent) {
  SmallVector<std::string> terms;
  for (size_t index = 0; index < count; ++index)
    terms.push_back((tensorType(model).getRank() == 4 ? "bshD" : "bsD") +
                    llvm::utostr(firstExtent + index));
  return llvm::join(terms, ",");
}

ShardingRule MaxOp::getShardingRule() {
  return wholeRows(getInput(), 1, 0) + "->" + wholeRows(getInput(), 1, 1);
}

ShardingRule SplitOp::getShardingRule() {
  return wholeRows(getInput(), 1, 0) + "->" +
         wholeRows(getInput(), getParts().size(), 1);
}

ShardingRule ConcatOp::getShardingRule() {
  return wholeRows(getResult(), getParts().size(), 1) + "->" +
         wholeRows(getResult(), 1, 0);
}

/// A rank's block is the same elements in both shapes, if the first dimensions
/// of both are cut evenly.
ShardingRule RegroupOp::getShardingRule() {
  ArrayRef<int64_t> from = getFeatures(getInput().getType()),
                    to = getFeatures(getType());
  ShardingRule rule(Twine(from.size() == 2 ? "bshD" : "bsh") + "->" +
                    (to.size() == 2 ? "bsh1D1" : "bsh1"));
  rule.groups['h'] =
      std::gcd(std::max<int64_t>(from[0], 1), std::max<int64_t>(to[0], 1));
  return rule;
}
