// The primitives' gradients, which are primitives too.

#include "Derivatives.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

namespace {

/// How a map's result varies with one of its operands.
enum class Slope { Zero, One, Other };

Slope findSlope(MapOp op, unsigned index) {
  Block trial;
  SmallVector<Scalar> arguments;
  for (size_t count = 0; count <= op.getInputs().size(); ++count)
    arguments.emplace_back(
        trial.addArgument(Float32Type::get(op.getContext()), op.getLoc()));
  Scalar gradient = arguments.pop_back_val();
  Scalar found = differentiateBody(*op.getBody(), index, arguments, gradient);
  if (found.isLiteral(0))
    return Slope::Zero;
  return found.getValue() == gradient.getValue() ? Slope::One : Slope::Other;
}

/// The type of `value` with other elements, and not a partial sum.
Type withElements(Value value, Type element) {
  return Sharding::of(value).withoutPartial().applyTo(
      tensorType(value).clone(element));
}

Type inF32(Value value) {
  return withElements(value, Float32Type::get(value.getContext()));
}

Type gradientType(Value value, GradientBuilder &builder) {
  return withElements(value, builder.getGradientElement(value));
}

Scalar firstOperand(ArrayRef<Scalar> operands) { return operands.front(); }

} // namespace

// Each operand has a map of its own, so that dead ones keep nothing alive.
// Fusion joins them again.
LogicalResult MapOp::buildGradient(GradientBuilder &builder) {
  for (auto [index, input] : llvm::enumerate(getInputs())) {
    Slope slope =
        builder.needsGradient(input) ? findSlope(*this, index) : Slope::Zero;
    if (slope == Slope::Zero)
      continue;
    bool isStretched = tensorType(input).getShape() != getType().getShape();
    Type element = builder.getGradientElement(input);
    // This keeps the gradient of 1 + weight a partial sum until the update.
    if (slope == Slope::One && getInputs().size() == 1 && !isStretched &&
        element == builder.getGradientElement(getResult())) {
      builder.passGradient(getResult(), input);
      continue;
    }
    Value term = builder.getGradient(getResult());
    if (slope == Slope::Other ||
        (!isStretched && tensorType(term).getElementType() != element)) {
      SmallVector<Value> operands(getInputs());
      operands.push_back(term);
      term = builder.create<MapOp>(
          isStretched ? inF32(getResult()) : gradientType(input, builder),
          operands, [&, index = index](ArrayRef<Scalar> all) {
            return differentiateBody(*getBody(), index, all.drop_back(),
                                     all.back());
          });
    }
    if (isStretched)
      term = builder.create<SumOp>(gradientType(input, builder), term);
    builder.addGradient(input, term);
  }
  return success();
}

LogicalResult SumOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getInput(),
                      builder.create<MapOp>(gradientType(getInput(), builder),
                                            builder.getGradient(getResult()),
                                            firstOperand));
  return success();
}

LogicalResult MaxOp::buildGradient(GradientBuilder &builder) {
  Value gradient = builder.getGradient(getResult());
  // The op's own result may have been rounded, and then equals no element.
  Value greatest = builder.create<MaxOp>(inF32(getResult()), getInput());
  Value isGreatest = builder.create<MapOp>(
      inF32(getInput()), ValueRange{getInput(), greatest},
      [](ArrayRef<Scalar> x) { return select(isEqual(x[0], x[1]), 1, 0); });
  Value ties = builder.create<SumOp>(inF32(getResult()), isGreatest);
  builder.addGradient(
      getInput(), builder.create<MapOp>(
                      gradientType(getInput(), builder),
                      ValueRange{isGreatest, gradient, ties},
                      [](ArrayRef<Scalar> x) { return x[0] * (x[1] / x[2]); }));
  return success();
}

LogicalResult SplitOp::buildGradient(GradientBuilder &builder) {
  SmallVector<Value> gradients;
  for (Value part : getParts()) {
    Value gradient = builder.getGradient(part);
    gradients.push_back(gradient
                            ? gradient
                            : builder.create<MapOp>(
                                  gradientType(part, builder), ValueRange(),
                                  [](ArrayRef<Scalar>) { return Scalar(0); }));
  }
  builder.addGradient(
      getInput(),
      builder.create<ConcatOp>(gradientType(getInput(), builder), gradients));
  return success();
}

LogicalResult ConcatOp::buildGradient(GradientBuilder &builder) {
  auto split = builder.create<SplitOp>(
      llvm::map_to_vector(
          getParts(), [&](Value part) { return gradientType(part, builder); }),
      builder.getGradient(getResult()));
  for (auto [part, term] : llvm::zip_equal(getParts(), split.getParts()))
    builder.addGradient(part, term);
  return success();
}

LogicalResult RegroupOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(
      getInput(), builder.create<RegroupOp>(gradientType(getInput(), builder),
                                            builder.getGradient(getResult())));
  return success();
}

LogicalResult StopGradientOp::buildGradient(GradientBuilder &) {
  return success();
}
