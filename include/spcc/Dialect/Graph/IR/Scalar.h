// The arithmetic of a map's body, written as C++ expressions.

#ifndef SPCC_DIALECT_GRAPH_IR_SCALAR_H
#define SPCC_DIALECT_GRAPH_IR_SCALAR_H

#include "mlir/IR/Block.h"

namespace spcc::graph {

/// Only argument-dependent lookup finds these functions, so they hide none of
/// the C library's.
namespace scalar {

/// An f32 or an i1 in a body that is being built, or a literal. A function of
/// Scalars appends its ops to that body, so one of them must be no literal.
class Scalar {
public:
  explicit Scalar(mlir::Value value) : value(value) {}
  Scalar(double literal) : literal(literal) {}

  /// A literal becomes a constant in `body`.
  mlir::Value materialise(mlir::Block &body, mlir::Location loc) const;
  /// Null for a literal.
  mlir::Value getValue() const { return value; }
  bool isLiteral(double number) const { return !value && literal == number; }

private:
  mlir::Value value;
  double literal = 0;
};

/// The `arith` or `math` op of that name, with an f32 result.
Scalar apply(llvm::StringRef name, llvm::ArrayRef<Scalar> operands);

inline Scalar operator-(Scalar a) { return apply("arith.negf", a); }
inline Scalar operator+(Scalar a, Scalar b) {
  return apply("arith.addf", {a, b});
}
inline Scalar operator-(Scalar a, Scalar b) {
  return apply("arith.subf", {a, b});
}
inline Scalar operator*(Scalar a, Scalar b) {
  return apply("arith.mulf", {a, b});
}
inline Scalar operator/(Scalar a, Scalar b) {
  return apply("arith.divf", {a, b});
}
inline Scalar min(Scalar a, Scalar b) {
  return apply("arith.minimumf", {a, b});
}
inline Scalar max(Scalar a, Scalar b) {
  return apply("arith.maximumf", {a, b});
}
inline Scalar pow(Scalar a, Scalar b) { return apply("math.powf", {a, b}); }
inline Scalar copySign(Scalar size, Scalar sign) {
  return apply("math.copysign", {size, sign});
}
inline Scalar abs(Scalar x) { return apply("math.absf", x); }
inline Scalar floor(Scalar x) { return apply("math.floor", x); }
inline Scalar sqrt(Scalar x) { return apply("math.sqrt", x); }
inline Scalar rsqrt(Scalar x) { return apply("math.rsqrt", x); }
inline Scalar exp(Scalar x) { return apply("math.exp", x); }
inline Scalar expm1(Scalar x) { return apply("math.expm1", x); }
inline Scalar log(Scalar x) { return apply("math.log", x); }
inline Scalar log1p(Scalar x) { return apply("math.log1p", x); }
inline Scalar sin(Scalar x) { return apply("math.sin", x); }
inline Scalar cos(Scalar x) { return apply("math.cos", x); }
inline Scalar tanh(Scalar x) { return apply("math.tanh", x); }
inline Scalar erf(Scalar x) { return apply("math.erf", x); }

/// These give conditions, for `select`. They are false of a NaN.
Scalar operator<(Scalar a, Scalar b);
Scalar operator<=(Scalar a, Scalar b);
Scalar isEqual(Scalar a, Scalar b);
inline Scalar operator>(Scalar a, Scalar b) { return b < a; }
inline Scalar operator>=(Scalar a, Scalar b) { return b <= a; }
inline Scalar select(Scalar condition, Scalar ifTrue, Scalar ifFalse) {
  return apply("arith.select", {condition, ifTrue, ifFalse});
}

Scalar sigmoid(Scalar x);
Scalar silu(Scalar x);
Scalar gelu(Scalar x);
Scalar geluTanh(Scalar x);

} // namespace scalar

using scalar::Scalar;
using ScalarFunction = llvm::function_ref<Scalar(llvm::ArrayRef<Scalar>)>;

/// Checks that the op's one block takes and yields these numbers of f32s.
mlir::LogicalResult verifyScalarBody(mlir::Operation *op, size_t arguments,
                                     size_t results);

/// Erases the ops whose results nothing uses, and the arguments too. `inputs`
/// has an entry for each argument, and loses the same ones.
void pruneBody(mlir::Block &body, llvm::SmallVectorImpl<mlir::Value> &inputs);

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_SCALAR_H
