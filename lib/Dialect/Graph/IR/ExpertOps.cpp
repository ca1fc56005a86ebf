// The verifiers, sharding rules and gradients of mixtures of experts. In the
// rules, e is the experts, K a token's choices and m an expert's MLP units.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "schema/kernels/Experts.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace spcc::graph;

static int64_t lastExtent(Value value) {
  return tensorType(value).getShape().back();
}

LogicalResult TopKOp::verify() {
  int64_t experts = lastExtent(getScores()), k = lastExtent(getChoices());
  auto groups = static_cast<int64_t>(getGroups()),
       kept = static_cast<int64_t>(getTopGroups());
  if (groups < 1 || groups > sprun::kernels::maxExpertGroups ||
      experts % groups != 0 || (groups > 1 && experts < 2 * groups))
    return emitOpError() << "must have from 1 to "
                         << sprun::kernels::maxExpertGroups
                         << " equal groups, each of two experts or more";
  if (kept < 1 || kept > groups)
    return emitOpError("must have top_groups from 1 to groups");
  if (int64_t open = experts / groups * kept; k < 1 || k > open)
    return emitOpError() << "must choose from 1 to " << open << " experts";
  return success();
}

/// Choices index a table on the device, so they must be made among its entries.
static LogicalResult verifyChoices(Operation *op, Value choices,
                                   int64_t experts) {
  if (auto source = choices.getDefiningOp<TopKOp>();
      source && lastExtent(source.getScores()) != experts)
    return op->emitOpError() << "has " << experts << " experts, but choices "
                             << "among " << lastExtent(source.getScores());
  return success();
}

LogicalResult TakeOp::verify() {
  return verifyChoices(*this, getChoices(), lastExtent(getValues()));
}

/// LoRA's matrices are the last operands.
template <typename OpType>
static size_t countAdapters(OpType op) {
  return std::min(op.getAdapterDims() ? op.getAdapterDims()->size() : 0,
                  op.getExtras().size());
}

OperandRange ExpertsOp::getBiases() {
  return getExtras().drop_back(countAdapters(*this));
}
OperandRange ExpertsOp::getAdapters() {
  return getExtras().take_back(countAdapters(*this));
}
OperandRange ExpertsGradOp::getBiases() {
  return getExtras().drop_back(countAdapters(*this));
}
OperandRange ExpertsGradOp::getAdapters() {
  return getExtras().take_back(countAdapters(*this));
}

LogicalResult ExpertsOp::verify() {
  if (tensorType(getGateUp()).getDimSize(1) != 2)
    return emitOpError("must have a gate_up of [experts, 2, mlp, embed]");
  if (!getLimit() != !getAlpha() ||
      (getLimit() && !(getLimit()->convertToDouble() > 0)))
    return emitOpError("must have a positive limit and an alpha, or neither");
  if (getLimit() && getGeglu())
    return emitOpError("cannot have both a limit and geglu");
  Sharding tokens = Sharding::of(getInput());
  for (Sharding experts = Sharding::of(getGateUp());
       Axis axis : experts.dims[0])
    if (!tokens.isSplitBy(axis))
      return emitOpError() << "has its experts split over " << axis.getValue()
                           << ", but not its tokens";
  return verifyChoices(*this, getChoices(),
                       tensorType(getGateUp()).getDimSize(0));
}

LogicalResult RouterLossOp::verify() {
  if (double factor = getFactor().convertToDouble();
      !std::isfinite(factor) || factor < 0)
    return emitOpError("must have a factor of at least 0");
  for (Value choices : getChoices())
    if (failed(verifyChoices(*this, choices,
                             lastExtent(getProbabilities().front()))))
      return failure();
  return success();
}

static std::string repeatTerm(StringRef term, size_t count) {
  return llvm::join(SmallVector<StringRef>(count, term), ",");
}

/// Layers may differ in their k.
static std::string choiceTerms(ValueRange choices) {
  SmallVector<std::string> terms;
  for (size_t index = 0; index < choices.size(); ++index)
    terms.push_back("bsK" + llvm::utostr(index));
  return llvm::join(terms, ",");
}

ShardingRule TopKOp::getShardingRule() {
  return getIsToken() ? "bsE,bs->bsK" : "bsE->bsK";
}

ShardingRule TakeOp::getShardingRule() { return "bsE,bsK->bsK"; }

ShardingRule TakeGradOp::getShardingRule() { return "bsK,bsK->bsE"; }

static ShardingRule sendingTokensToExperts(ShardingRule rule) {
  rule.visited = 'e';
  return rule;
}

/// The terms of the matrices, the biases and the adapters.
template <typename OpType>
static SmallVector<std::string> parameterTerms(OpType op) {
  SmallVector<std::string> terms = {"ePmH", "eHm"};
  if (!op.getBiases().empty())
    terms.append({"ePm", "eH"});
  if (ArrayAttr adapters = op.getAdapterDimsAttr())
    for (StringRef term : adapters.getAsValueRange<StringAttr>())
      terms.push_back(term.str());
  return terms;
}

ShardingRule ExpertsOp::getShardingRule() {
  return sendingTokensToExperts(
      "bsH,bsK,bsK," + llvm::join(parameterTerms(*this), ",") + "->bsH+m");
}

ShardingRule ExpertsGradOp::getShardingRule() {
  SmallVector<std::string> terms = parameterTerms(*this), sums;
  // An adapter's matrix that all tp ranks have whole meets only a rank's units.
  for (const std::string &term : terms)
    sums.push_back(
        term + (StringRef(term).contains('R') && !StringRef(term).contains('m')
                    ? "+bsm"
                    : "+bs"));
  return sendingTokensToExperts("bsH,bsH,bsK,bsK," + llvm::join(terms, ",") +
                                "->bsH+m,bsK+m," + llvm::join(sums, ","));
}

ShardingRule RouterLossOp::getShardingRule() {
  return repeatTerm("bsE", getProbabilities().size()) + "," +
         repeatTerm("bsK", getChoices().size()) + "->+bs";
}

ShardingRule SumByRowOp::getShardingRule() { return "bsE->bE+s"; }

ShardingRule SumByRowGradOp::getShardingRule() { return "bE->bsE"; }

ShardingRule CountByRowOp::getShardingRule() {
  return choiceTerms(getChoices()) + "->bE+s";
}

ShardingRule CountByLayerOp::getShardingRule() {
  return choiceTerms(getChoices()) + "->LRE+bs";
}

ShardingRule BalanceLossOp::getShardingRule() { return "bE,bE,bO->+b"; }

ShardingRule BalanceLossGradOp::getShardingRule() { return "bE,bO->bE"; }

LogicalResult TakeOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(
      getValues(), builder.create<TakeGradOp>(getValues().getType(),
                                              builder.getGradient(getResult()),
                                              getChoices()));
  return success();
}

LogicalResult ExpertsOp::buildGradient(GradientBuilder &builder) {
  SmallVector<Value> primals = {getInput(), getWeights()};
  llvm::append_range(primals, getParameters());
  auto types = llvm::map_to_vector(primals, [&](Value primal) -> Type {
    return tensorType(primal).clone(builder.getGradientElement(primal));
  });
  auto grad = builder.create<ExpertsGradOp>(
      types, builder.getGradient(getResult()), getInput(), getChoices(),
      getWeights(), getGateUp(), getDown(), getExtras(), getAdapterDimsAttr(),
      getAdapterScaleAttr(), getLimitAttr(), getAlphaAttr(), getGegluAttr());
  for (auto [primal, term] : llvm::zip_equal(primals, grad->getResults()))
    builder.addGradient(primal, term);
  return success();
}

LogicalResult SumByRowOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(
      getInput(), builder.create<SumByRowGradOp>(
                      getInput().getType(), builder.getGradient(getResult())));
  return success();
}

LogicalResult BalanceLossOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getProbabilities(),
                      builder.create<BalanceLossGradOp>(
                          getProbabilities().getType(), getCounts(),
                          getRowWeights(), getKAttr(), getFactorAttr()));
  return success();
}
