// MLIR has polynomials for the basic functions. The others are written here in
// terms of those, where MLIR's own forms lose digits or signs.

#include "Expand.h"

#include "spcc/Dialect/Graph/IR/Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringMap.h"

#include <numbers>

using namespace mlir;
using spcc::graph::Scalar;

namespace spcc::codegen {
namespace {

using Operands = ArrayRef<Scalar>;
using Expansions = llvm::StringMap<Scalar (*)(Operands)>;

Scalar fma(Scalar a, Scalar b, Scalar c) {
  return graph::scalar::apply("math.fma", {a, b, c});
}

/// A sum with 2^23 has no bits left for a fraction.
Scalar roundToEven(Scalar x) {
  Scalar size = abs(x);
  return select(size < 0x1p23, copySign(size + 0x1p23 - 0x1p23, x), x);
}

Scalar raise(Scalar base, Scalar exponent) {
  // Small whole powers are the common case, and are exact as products.
  APFloat known(0.0F);
  if (matchPattern(exponent.getValue(), m_ConstantFloat(&known)) &&
      known.isInteger() && known.convertToFloat() >= 1 &&
      known.convertToFloat() <= 8) {
    Scalar product = base;
    for (int count = 1; count < static_cast<int>(known.convertToFloat());
         ++count)
      product = product * base;
    return product;
  }
  Scalar size = exp(exponent * log(abs(base))), half = 0.5 * exponent;
  Scalar ofNegative = select(isEqual(floor(half), half), size, -size);
  ofNegative = select(isEqual(floor(exponent), exponent), ofNegative, NAN);
  return select(isEqual(exponent, 0), 1, select(base < 0, ofNegative, size));
}

/// Less whole turns. 2π is in three parts, whose products with the number of
/// turns are exact for any position in a row.
Scalar withinOneTurn(Scalar angle) {
  Scalar turns = roundToEven(angle * (0.5 * std::numbers::inv_pi));
  double rest = 2 * std::numbers::pi;
  for (double part : {6.25, 0.033203125}) {
    angle = angle - turns * part;
    rest -= part;
  }
  return angle - turns * rest;
}

Scalar inverseSinh(Scalar x) {
  Scalar size = abs(x), square = x * x;
  return copySign(log1p(size + square / (1 + sqrt(1 + square))), x);
}

const Expansions &getCompositeFunctions() {
  using std::numbers::ln2, std::numbers::log10e;
  static const Expansions table = {
      {"math.acosh",
       [](Operands x) { return log(x[0] + sqrt(x[0] * x[0] - 1)); }},
      {"math.asinh", [](Operands x) { return inverseSinh(x[0]); }},
      {"math.atanh",
       [](Operands x) { return 0.5 * log1p(2 * x[0] / (1 - x[0])); }},
      {"math.ceil", [](Operands x) { return -floor(-x[0]); }},
      {"math.cos", [](Operands x) { return cos(withinOneTurn(x[0])); }},
      {"math.cosh", [](Operands x) { return 0.5 * (exp(x[0]) + exp(-x[0])); }},
      {"math.exp2", [](Operands x) { return exp(x[0] * ln2); }},
      {"math.log10", [](Operands x) { return log(x[0]) * log10e; }},
      {"math.powf", [](Operands x) { return raise(x[0], x[1]); }},
      {"math.round",
       [](Operands x) {
         return copySign(floor(abs(x[0]) + 0x1.fffffep-2), x[0]);
       }},
      {"math.roundeven", [](Operands x) { return roundToEven(x[0]); }},
      {"math.sin", [](Operands x) { return sin(withinOneTurn(x[0])); }},
      {"math.sinh",
       [](Operands x) { return 0.5 * (expm1(x[0]) - expm1(-x[0])); }},
      {"math.tan",
       [](Operands x) {
         Scalar angle = withinOneTurn(x[0]);
         return sin(angle) / cos(angle);
       }},
      {"math.trunc",
       [](Operands x) { return copySign(floor(abs(x[0])), x[0]); }}};
  return table;
}

const Expansions &getMissingInstructions() {
  static const Expansions table = {
      {"math.floor",
       [](Operands x) {
         Scalar nearest = roundToEven(x[0]);
         return select(nearest > x[0], nearest - 1, nearest);
       }},
      {"math.fma", [](Operands x) { return x[0] * x[1] + x[2]; }}};
  return table;
}

/// 2^n e^r, where r is within ln(2)/2 of zero. It takes two thirds of the
/// instructions of MLIR's, and gives 0 below 2e-38.
Scalar exponentialOnCpu(Operands operands) {
  using std::numbers::ln2, std::numbers::log2e;
  Scalar x = select(operands[0] < -87.5, -87.5, operands[0]);
  x = select(x > 89.5, 89.5, x);
  // The sum's last bits are the exponent field of 2^(n - 1).
  constexpr double rounder = 0x1.8p23 + 126, shortLn2 = 0x1.63p-1;
  Scalar shifted = fma(x, log2e, rounder), n = shifted - rounder;
  Scalar r = fma(n, shortLn2 - ln2, fma(n, -shortLn2, x));
  Scalar series = 2.0 / 720;
  for (double factorial : {120, 24, 6, 2, 1, 1})
    series = fma(series, r, 2 / factorial);

  Value sum = shifted.getValue();
  auto b = ImplicitLocOpBuilder::atBlockEnd(sum.getLoc(), sum.getParentBlock());
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), sum);
  bits = arith::ShLIOp::create(
      b, bits, arith::ConstantOp::create(b, b.getI32IntegerAttr(23)));
  return series * Scalar(arith::BitcastOp::create(b, sum.getType(), bits));
}

/// A GPU has an instruction for powers of two.
Scalar exponentialOnGpu(Operands x) {
  return graph::scalar::apply("math.exp2", x[0] * std::numbers::log2e);
}

/// Scalars append their ops, so each op that stays moves to the end in turn.
void expand(Block &body, const Expansions &table) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body))) {
    auto *expansion = table.lookup(op->getName().getStringRef());
    if (!expansion) {
      op->moveBefore(&body, body.end());
      continue;
    }
    Scalar result = expansion(llvm::map_to_vector(
        op->getOperands(), [](Value operand) { return Scalar(operand); }));
    op->getResult(0).replaceAllUsesWith(result.getValue());
    op->erase();
  }
}

/// Any flag that let LLVM reorder would make the bits depend on fusion.
void setFastMath(Block &body, bool isGpu) {
  for (auto op : body.getOps<arith::ArithFastMathInterface>()) {
    bool mayApproximate = isGpu && isa<arith::DivFOp, math::SqrtOp>(*op);
    if (op.getFastMathFlagsAttr())
      op->setAttr(op.getFastMathAttrName(),
                  arith::FastMathFlagsAttr::get(
                      op->getContext(), mayApproximate
                                            ? arith::FastMathFlags::afn
                                            : arith::FastMathFlags::none));
  }
}

} // namespace

void expandFunctions(plan::KernelOp kernel, const InstructionSet &set) {
  Block &body = *kernel.getBody();
  setFastMath(body, /*isGpu=*/false);
  expand(body, getCompositeFunctions());
  RewritePatternSet patterns(kernel.getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return name != "math.rsqrt" && name != "math.exp";
  });
  (void)applyPatternsGreedily(kernel, std::move(patterns));
  expand(body, {{"math.exp", set.isGpu ? exponentialOnGpu : exponentialOnCpu}});
  if (!set.hasFmaAndFloor)
    expand(body, getMissingInstructions());
  setFastMath(body, set.isGpu);
}

} // namespace spcc::codegen
