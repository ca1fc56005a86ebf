#include "spcc/Dialect/Graph/IR/Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numbers>

using namespace mlir;

namespace spcc::graph {
namespace scalar {
namespace {

/// Operands as values of one body, and a builder at its end.
struct Site {
  explicit Site(ArrayRef<Scalar> operands)
      : Site(operands, llvm::find_if(operands, std::mem_fn(&Scalar::getValue))
                           ->getValue()) {}

  Site(ArrayRef<Scalar> operands, Value anchor)
      : builder(anchor.getContext()), loc(anchor.getLoc()) {
    for (Scalar operand : operands)
      values.push_back(operand.materialise(*anchor.getParentBlock(), loc));
    builder.setInsertionPointToEnd(anchor.getParentBlock());
  }

  OpBuilder builder;
  Location loc;
  SmallVector<Value, 3> values;
};

Scalar compare(arith::CmpFPredicate predicate, Scalar a, Scalar b) {
  Site site({a, b});
  return Scalar(arith::CmpFOp::create(site.builder, site.loc, predicate,
                                      site.values[0], site.values[1]));
}

} // namespace

Value Scalar::materialise(Block &body, Location loc) const {
  if (value)
    return value;
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(&body);
  return arith::ConstantOp::create(
      builder, loc, builder.getF32FloatAttr(static_cast<float>(literal)));
}

Scalar apply(StringRef name, ArrayRef<Scalar> operands) {
  Site site(operands);
  return Scalar(site.builder
                    .create(site.loc, site.builder.getStringAttr(name),
                            site.values, site.builder.getF32Type())
                    ->getResult(0));
}

Scalar operator<(Scalar a, Scalar b) {
  return compare(arith::CmpFPredicate::OLT, a, b);
}

Scalar operator<=(Scalar a, Scalar b) {
  return compare(arith::CmpFPredicate::OLE, a, b);
}

Scalar isEqual(Scalar a, Scalar b) {
  return compare(arith::CmpFPredicate::OEQ, a, b);
}

Scalar sigmoid(Scalar x) {
  // An exponential that overflowed would make the derivative NaN.
  return 1 / (1 + exp(select(x < -80, 80, -x)));
}

Scalar silu(Scalar x) { return x * sigmoid(x); }

Scalar gelu(Scalar x) {
  Scalar half = 0.5 * x;
  return half * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

Scalar geluTanh(Scalar x) {
  constexpr double linear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Scalar half = 0.5 * x;
  return half * (1 + tanh(x * (linear + 0.044715 * linear * x * x)));
}

} // namespace scalar

LogicalResult verifyScalarBody(Operation *op, size_t arguments,
                               size_t results) {
  Block &body = op->getRegion(0).front();
  auto areF32 = [](TypeRange types, size_t count) {
    return types.size() == count &&
           llvm::all_of(types, [](Type type) { return type.isF32(); });
  };
  if (!areF32(body.getArgumentTypes(), arguments))
    return op->emitOpError("must have an f32 argument for each operand");
  if (!areF32(body.back().getOperandTypes(), results) ||
      body.back().getName().stripDialect() != "yield")
    return op->emitOpError("must yield an f32 for each result");
  return success();
}

void pruneBody(Block &body, SmallVectorImpl<Value> &inputs) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && &op != &body.back())
      op.erase();
  for (unsigned index = body.getNumArguments(); index-- > 0;) {
    if (body.getArgument(index).use_empty()) {
      body.eraseArgument(index);
      inputs.erase(inputs.begin() + index);
    }
  }
}

} // namespace spcc::graph
