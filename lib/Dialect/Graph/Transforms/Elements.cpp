#include "Elements.h"

#include "spcc/Dialect/Graph/IR/Fp8.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace spcc::graph {
namespace {

using Elements = SmallVector<Scalar>;

ImplicitLocOpBuilder appendingTo(Block &body, Location loc) {
  ImplicitLocOpBuilder builder(loc, loc.getContext());
  builder.setInsertionPointToEnd(&body);
  return builder;
}

Scalar inlineMap(MapOp op, ArrayRef<Scalar> operands, OpBuilder &builder) {
  IRMapping copies;
  for (auto [argument, operand] :
       llvm::zip_equal(op.getBody()->getArguments(), operands))
    copies.map(argument, operand.getValue());
  for (Operation &inner : op.getBody()->without_terminator())
    builder.clone(inner, copies);
  return Scalar(copies.lookup(op.getBody()->back().getOperand(0)));
}

Scalar reduceRow(Operation *op, Scalar input) {
  if (tensorType(op->getOperand(0)).getShape().back() ==
      tensorType(op->getResult(0)).getShape().back())
    return input;
  return across(isa<MaxOp>(op) ? Reduction::Max : Reduction::Sum, input);
}

template <typename NormOp>
Scalar meanOfRow(NormOp op, Scalar value) {
  auto width = static_cast<double>(tensorType(op.getWeight()).getNumElements());
  return across(Reduction::Sum, value) * (1 / width);
}

template <typename NormOp>
Scalar inverseRms(NormOp op, Scalar x) {
  return rsqrt(meanOfRow(op, x * x) + op.getEpsilon().convertToDouble());
}

Elements addAndNormalise(AddNormOp op, ArrayRef<Scalar> operands) {
  Scalar sum = operands[0] + operands[1], x = roundLike(op.getSum(), sum);
  return {sum, x * inverseRms(op, x) * operands[2]};
}

Elements differentiateNorm(NormGradOp op, ArrayRef<Scalar> operands) {
  Scalar x = operands[0], dy = operands[2], weighted = dy * operands[1];
  Scalar inverse = inverseRms(op, x), unit = x * inverse;
  Scalar along = meanOfRow(op, weighted * x) * inverse;
  return {(weighted - unit * along) * inverse, dy * unit};
}

Elements differentiateSwiGlu(Scalar gate, Scalar up, Scalar dy) {
  Scalar share = sigmoid(gate), slope = share * (1 + gate * (1 - share));
  return {dy * up * slope, dy * (gate * share)};
}

} // namespace

Elements buildElements(Operation *op, ArrayRef<Scalar> x, Block &body) {
  ImplicitLocOpBuilder builder = appendingTo(body, op->getLoc());
  return llvm::TypeSwitch<Operation *, Elements>(op)
      .Case([&](MapOp map) { return Elements{inlineMap(map, x, builder)}; })
      .Case([&](StopGradientOp) { return Elements{x[0]}; })
      .Case([&](ScaleOp scale) {
        return Elements{x[0] * scale.getFactor().convertToDouble()};
      })
      .Case<AddOp, AddBiasOp>([&](auto) { return Elements{x[0] + x[1]}; })
      .Case<SumOp, MaxOp, BiasGradOp>(
          [&](auto) { return Elements{reduceRow(op, x[0])}; })
      .Case([&](RmsNormOp norm) {
        return Elements{x[0] * inverseRms(norm, x[0]) * x[1]};
      })
      .Case([&](AddNormOp norm) { return addAndNormalise(norm, x); })
      .Case([&](NormGradOp grad) { return differentiateNorm(grad, x); })
      .Case([&](SwiGluOp) { return Elements{silu(x[0]) * x[1]}; })
      .Case([&](SwiGluGradOp) { return differentiateSwiGlu(x[0], x[1], x[2]); })
      .Case([&](RopeOp rope) {
        return Elements{Scalar(
            RotateOp::create(builder, builder.getF32Type(), x[0].getValue(),
                             x[1].getValue(), rope.getInverse()))};
      })
      .Case([&](ToFp8Op) { return scaleForFp8(x); });
}

Scalar roundLike(Value tensor, Scalar element) {
  Type stored = tensorType(tensor).getElementType();
  if (!stored.isBF16())
    return element;
  Value wide = element.getValue();
  ImplicitLocOpBuilder builder =
      appendingTo(*wide.getParentBlock(), tensor.getLoc());
  Value narrow = arith::TruncFOp::create(builder, stored, wide);
  return Scalar(arith::ExtFOp::create(builder, wide.getType(), narrow));
}

} // namespace spcc::graph
