#include "spcc/Dialect/Graph/IR/ShardingRule.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace spcc::graph {
namespace {

using Term = ShardingRule::Term;

SmallVector<Term> parseTerms(StringRef text) {
  SmallVector<Term> terms;
  for (StringRef part : llvm::split(text, ',')) {
    auto [dims, summed] = part.split('+');
    Term &term = terms.emplace_back();
    term.summed.assign(summed.begin(), summed.end());
    while (!dims.empty()) {
      ShardingRule::Dim &dim = term.dims.emplace_back(dims.front(), 0);
      dims = dims.drop_front();
      if (!dims.empty() && llvm::isDigit(dims.front()))
        dims.consumeInteger(10, dim.extent);
    }
  }
  return terms;
}

/// An operand or a result, with its term.
struct Port {
  Value value;
  const Term *term;
  const char *kind;
  size_t index;
};

InFlightDiagnostic complain(Operation *op, const Port &port) {
  return op->emitOpError() << port.kind << " #" << port.index << " ";
}

LogicalResult verifyExtents(Operation *op, ArrayRef<Port> ports) {
  llvm::SmallDenseMap<std::pair<char, unsigned>, int64_t, 16> extents;
  for (const Port &port : ports) {
    ArrayRef<int64_t> shape = tensorType(port.value).getShape();
    if (shape.size() != port.term->dims.size())
      return complain(op, port) << "must have " << port.term->dims.size()
                                << " dimensions, not " << shape.size();
    for (auto [index, dim] : llvm::enumerate(port.term->dims)) {
      int64_t extent =
          extents.try_emplace({dim.factor, dim.extent}, shape[index])
              .first->second;
      if (extent != shape[index])
        return complain(op, port)
               << "must have "
               << (ShapedType::isDynamic(extent) ? "?" : llvm::itostr(extent))
               << " in dimension " << index << ", but is "
               << port.value.getType();
    }
  }
  return success();
}

LogicalResult verifyShardings(Operation *op, const ShardingRule &rule,
                              ArrayRef<Port> ports) {
  MeshAttr mesh = getMesh(op);
  Axes passed = rule.isSum ? getCommonPartial(op->getOperands()) : Axes();
  FactorAxes factors;
  for (const Port &port : ports) {
    Sharding actual = Sharding::of(port.value);
    for (auto [index, dim] : llvm::enumerate(port.term->dims)) {
      factors.try_emplace(dim.factor, actual.dims[index]);
      if (!rule.allows(dim.factor, mesh.getSize(actual.dims[index])))
        return complain(op, port) << "cannot be split in dimension " << index;
    }
    Sharding expected = port.term->getSharding(factors);
    expected.addPartial(passed);
    if (actual.dims != expected.dims)
      return complain(op, port) << "is not split like the operands before it";
    if (actual.partial == expected.partial)
      continue;
    if (port.value.getDefiningOp() != op)
      return complain(op, port)
             << "is a partial sum, and the op is not linear in it";
    return complain(op, port)
           << "must be a partial sum over just the axes that the op sums over";
  }
  return success();
}

/// An op gives the same result in any order of the tokens, as long as all that
/// the interleaving axis splits is in that order.
LogicalResult verifyTokenOrder(Operation *op, ArrayRef<Port> ports) {
  const auto *interleaved = llvm::find_if(
      ports, [](const Port &port) { return isInterleaved(port.value); });
  if (interleaved == ports.end())
    return success();
  Sharding order = Sharding::of(interleaved->value);
  for (const Port &port : ports) {
    Sharding own = Sharding::of(port.value);
    if (own.isSplitBy(order.dims[sequenceDim].back()) &&
        own.rounds != order.rounds)
      return complain(op, port)
             << "has its tokens in another order than " << interleaved->kind
             << " #" << interleaved->index;
  }
  return success();
}

} // namespace

ShardingRule::ShardingRule(const Twine &spec) {
  SmallString<64> storage;
  StringRef text = spec.toStringRef(storage);
  auto [left, right] = text.split("->");
  operands = parseTerms(left);
  if (text.contains("->"))
    results = parseTerms(right);
}

Sharding Term::getSharding(const FactorAxes &axes) const {
  Sharding sharding;
  for (Dim dim : dims)
    sharding.dims.push_back(axes.lookup(dim.factor));
  for (char factor : summed)
    sharding.addPartial(axes.lookup(factor));
  for (const Axes &own : sharding.dims)
    sharding.removePartial(own);
  return sharding;
}

bool ShardingRule::allows(char factor, int64_t blocks) const {
  return llvm::isUpper(factor) ? blocks == 1
                               : groups.lookup(factor) % blocks == 0;
}

LogicalResult verifyRule(Operation *op, const ShardingRule &rule) {
  if (op->getNumOperands() != rule.operands.size() ||
      op->getNumResults() != rule.results.size())
    return op->emitOpError()
           << "must have " << rule.operands.size() << " operands and "
           << rule.results.size() << " results";
  SmallVector<Port> ports;
  for (auto [index, value] : llvm::enumerate(op->getOperands()))
    ports.push_back({value, &rule.operands[index], "operand", index});
  for (auto [index, value] : llvm::enumerate(op->getResults()))
    ports.push_back({value, &rule.results[index], "result", index});
  return success(succeeded(verifyExtents(op, ports)) &&
                 succeeded(verifyShardings(op, rule, ports)) &&
                 succeeded(verifyTokenOrder(op, ports)));
}

} // namespace spcc::graph
