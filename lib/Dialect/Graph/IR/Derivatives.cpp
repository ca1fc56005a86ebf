// Where a function has a kink, its derivative there is PyTorch's.

#include "Derivatives.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringMap.h"

#include <numbers>

using namespace mlir;

namespace spcc::graph {
namespace {

/// An op's operands, its result `y`, and the gradient `g` of that.
struct Step {
  Scalar a, b, c, y, g;
};

/// The gradient of each operand. Those that are left out are 0.
using Gradients = SmallVector<Scalar, 3>;
using Derivative = Gradients (*)(Step);

Scalar signOf(Scalar x) { return select(x < 0, -1, select(x > 0, 1, 0)); }

/// The operand that was chosen gets the gradient, and equal ones share it.
Gradients throughChoice(Step s) {
  Scalar share = select(isEqual(s.a, s.b), 0.5 * s.g, s.g);
  return {select(isEqual(s.a, s.y), share, 0),
          select(isEqual(s.b, s.y), share, 0)};
}

Gradients throughQuotient(Step s) {
  Scalar scaled = s.g / s.b;
  return {scaled, -(scaled * s.y)};
}

Gradients throughPower(Step s) {
  return {select(isEqual(s.b, 0), 0, s.g * s.b * pow(s.a, s.b - 1)),
          select(isEqual(s.a, 0), 0, s.g * s.y * log(s.a))};
}

Gradients throughAngle(Step s) {
  Scalar scaled = s.g / (s.a * s.a + s.b * s.b);
  return {scaled * s.b, -(scaled * s.a)};
}

Scalar slopeOfErf(Scalar x) {
  return 2 * std::numbers::inv_sqrtpi * exp(-(x * x));
}

Gradients flat(Step) { return {}; }

const llvm::StringMap<Derivative> &getDerivatives() {
  using G = Gradients;
  using std::numbers::ln10, std::numbers::ln2;
  static const llvm::StringMap<Derivative> table = {
      {"arith.addf", [](Step s) { return G{s.g, s.g}; }},
      {"arith.andi", flat},
      {"arith.cmpf", flat},
      {"arith.constant", flat},
      {"arith.divf", throughQuotient},
      {"arith.maximumf", throughChoice},
      {"arith.maxnumf", throughChoice},
      {"arith.minimumf", throughChoice},
      {"arith.minnumf", throughChoice},
      {"arith.mulf", [](Step s) { return G{s.g * s.b, s.g * s.a}; }},
      {"arith.negf", [](Step s) { return G{-s.g}; }},
      {"arith.ori", flat},
      {"arith.select",
       [](Step s) { return G{0, select(s.a, s.g, 0), select(s.a, 0, s.g)}; }},
      {"arith.subf", [](Step s) { return G{s.g, -s.g}; }},
      {"arith.uitofp", flat},
      {"arith.xori", flat},
      {"math.absf", [](Step s) { return G{s.g * signOf(s.a)}; }},
      {"math.acos", [](Step s) { return G{-s.g * rsqrt(1 - s.a * s.a)}; }},
      {"math.acosh", [](Step s) { return G{s.g * rsqrt(s.a * s.a - 1)}; }},
      {"math.asin", [](Step s) { return G{s.g * rsqrt(1 - s.a * s.a)}; }},
      {"math.asinh", [](Step s) { return G{s.g * rsqrt(s.a * s.a + 1)}; }},
      {"math.atan", [](Step s) { return G{s.g / (1 + s.a * s.a)}; }},
      {"math.atan2", throughAngle},
      {"math.atanh", [](Step s) { return G{s.g / (1 - s.a * s.a)}; }},
      {"math.cbrt", [](Step s) { return G{s.g / (3 * s.y * s.y)}; }},
      {"math.ceil", flat},
      {"math.copysign", [](Step s) { return G{s.g * signOf(s.a * s.y)}; }},
      {"math.cos", [](Step s) { return G{-s.g * sin(s.a)}; }},
      {"math.cosh", [](Step s) { return G{s.g * apply("math.sinh", s.a)}; }},
      {"math.erf", [](Step s) { return G{s.g * slopeOfErf(s.a)}; }},
      {"math.erfc", [](Step s) { return G{-s.g * slopeOfErf(s.a)}; }},
      {"math.exp", [](Step s) { return G{s.g * s.y}; }},
      {"math.exp2", [](Step s) { return G{s.g * s.y * ln2}; }},
      {"math.expm1", [](Step s) { return G{s.g * (s.y + 1)}; }},
      {"math.floor", flat},
      {"math.fma", [](Step s) { return G{s.g * s.b, s.g * s.a, s.g}; }},
      {"math.log", [](Step s) { return G{s.g / s.a}; }},
      {"math.log10", [](Step s) { return G{s.g / (s.a * ln10)}; }},
      {"math.log1p", [](Step s) { return G{s.g / (1 + s.a)}; }},
      {"math.log2", [](Step s) { return G{s.g / (s.a * ln2)}; }},
      {"math.powf", throughPower},
      {"math.round", flat},
      {"math.roundeven", flat},
      {"math.rsqrt", [](Step s) { return G{s.g * (-0.5 * s.y * s.y * s.y)}; }},
      {"math.sin", [](Step s) { return G{s.g * cos(s.a)}; }},
      {"math.sinh", [](Step s) { return G{s.g * apply("math.cosh", s.a)}; }},
      {"math.sqrt", [](Step s) { return G{s.g / (2 * s.y)}; }},
      {"math.tan", [](Step s) { return G{s.g * (1 + s.y * s.y)}; }},
      {"math.tanh", [](Step s) { return G{s.g * (1 - s.y * s.y)}; }},
      {"math.trunc", flat}};
  return table;
}

} // namespace

bool hasDerivative(Operation *op) {
  return getDerivatives().contains(op->getName().getStringRef());
}

Scalar differentiateBody(Block &body, unsigned index,
                         ArrayRef<Scalar> arguments, Scalar gradient) {
  IRMapping copies;
  for (auto [own, given] : llvm::zip_equal(body.getArguments(), arguments))
    copies.map(own, given.getValue());
  OpBuilder builder(body.getParentOp()->getContext());
  builder.setInsertionPointToEnd(gradient.getValue().getParentBlock());
  for (Operation &op : body.without_terminator())
    builder.clone(op, copies);

  DenseMap<Value, Value> gradients;
  gradients[body.back().getOperand(0)] = gradient.getValue();
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    Value result = op.getResult(0);
    if (!gradients.contains(result))
      continue;
    auto operand = [&](unsigned number) -> Scalar {
      return number < op.getNumOperands()
                 ? Scalar(copies.lookup(op.getOperand(number)))
                 : 0;
    };
    Gradients terms = getDerivatives().at(op.getName().getStringRef())(
        {operand(0), operand(1), operand(2), Scalar(copies.lookup(result)),
         Scalar(gradients[result])});
    for (auto [input, term] : llvm::zip(op.getOperands(), terms)) {
      if (term.isLiteral(0))
        continue;
      Value &total = gradients[input];
      total = (total ? Scalar(total) + term : term).getValue();
    }
  }
  Value found = gradients.lookup(body.getArgument(index));
  return found ? Scalar(found) : 0;
}

} // namespace spcc::graph
