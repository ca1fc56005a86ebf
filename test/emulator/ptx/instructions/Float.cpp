// Floating-point arithmetic. The .approx forms are at least as exact here as on
// hardware, and not equal to it bit for bit.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"
#include "instructions/Rounding.h"

namespace emulator::ptx {
namespace {

/// As std::exp2 within the two ulps that ex2.approx has, but it vectorises.
inline float powerOfTwo(float exponent) {
  float clamped = std::min(std::max(exponent, -160.F), 130.F);
  // Adding this leaves the nearest integer in the low bits.
  constexpr float rounder = 0x1.8p23F;
  float shifted = clamped + rounder, fraction = clamped - (shifted - rounder);
  // The Taylor series, whose coefficients are ln(2)^n / n!.
  static constexpr float coefficients[] = {
      1.5252734e-5F, 1.5403530e-4F, 1.3333558e-3F, 9.6181291e-3F,
      5.5504109e-2F, 2.4022651e-1F, 6.9314718e-1F, 1};
  float sum = 0;
#pragma GCC unroll 8
  for (float coefficient : coefficients)
    sum = std::fma(sum, fraction, coefficient);
  // In two factors, since a subnormal result's power has no exponent field.
  auto scale = [](int power) {
    return std::bit_cast<float>((power + 127) << 23);
  };
  int power = std::bit_cast<int>(shifted) - std::bit_cast<int>(rounder);
  return sum * scale(power / 2) * scale(power - power / 2);
}

/// Under .ftz a subnormal equals zero. Code that looks at bits must be told.
template <typename T>
T flushed(T value) {
  return value == 0 ? std::copysign(T{0}, value) : value;
}

/// A NaN loses to a number, and -0 is less than +0.
template <bool WantsLarger, typename T>
T extreme(T a, T b) {
  T left = a == b ? std::copysign(T{1}, a) : a, right = a == b ? 0 : b;
  bool firstWins = WantsLarger ? left > right : left < right;
  return firstWins || std::isnan(b) ? a : b;
}

Action approximation(Form &form) {
  std::string_view name = form.opcode;
  form.expect({"approx"});
  if (name == "ex2")
    return lanewise(form, [](float a) { return powerOfTwo(a); });
  if (name == "lg2")
    return lanewise(form, [](float a) { return std::log2(flushed(a)); });
  if (name == "sin")
    return lanewise(form, [](float a) { return std::sin(a); });
  if (name == "cos")
    return lanewise(form, [](float a) { return std::cos(a); });
  return lanewise(form, [](float a) { return std::tanh(a); });
}

template <typename T>
Action arithmetic(Form &form) {
  std::string_view name = form.opcode;
  if (name == "add")
    return lanewise(form, [](T a, T b) { return a + b; });
  if (name == "sub")
    return lanewise(form, [](T a, T b) { return a - b; });
  if (name == "mul")
    return lanewise(form, [](T a, T b) { return a * b; });
  if (name == "fma" || name == "mad")
    return lanewise(form, [](T a, T b, T c) { return std::fma(a, b, c); });
  if ((name == "min" || name == "max") && form.take("NaN"))
    return lanewise(form, [isMax = name == "max"](T a, T b) {
      if (std::isnan(a) || std::isnan(b))
        return std::numeric_limits<T>::quiet_NaN();
      return isMax ? extreme<true>(a, b) : extreme<false>(a, b);
    });
  if (name == "min")
    return lanewise(form, [](T a, T b) { return extreme<false>(a, b); });
  if (name == "max")
    return lanewise(form, [](T a, T b) { return extreme<true>(a, b); });
  if (name == "neg")
    return lanewise(form, [](T a) { return -flushed(a); });
  if (name == "abs")
    return lanewise(form, [](T a) { return std::abs(flushed(a)); });
  if (name == "copysign")
    return lanewise(form, [](T sign, T a) { return std::copysign(a, sign); });

  bool isApproximate = form.take("approx");
  if (name == "rcp")
    return lanewise(form, [](T a) { return 1 / a; });
  if (name == "sqrt")
    return lanewise(form, [](T a) { return std::sqrt(a); });
  if (name == "rsqrt")
    return lanewise(form, [](T a) { return 1 / std::sqrt(a); });
  // The fast division multiplies by a reciprocal that underflows to zero.
  if (isApproximate)
    return lanewise(form, [](T a, T b) {
      return std::abs(b) > T(0x1p126) ? a * std::copysign(T{0}, b) : a / b;
    });
  form.take("full");
  return lanewise(form, [](T a, T b) { return a / b; });
}

/// Applies `function` to each of the one or two values in a register.
template <typename... Bits, typename Function>
Action halfwise(Form &form, Type type, Function function) {
  if (type == bf16)
    return lanewise(form, [=](std::conditional_t<true, uint16_t, Bits>... in) {
      return uint16_t(toBf16(function(double(fromBf16(in))...)));
    });
  return lanewise(form, [=](Bits... in) {
    return toBf16(function(double(fromBf16(in))...)) |
           toBf16(function(double(fromBf16(in >> 16))...)) << 16;
  });
}

Action bfloatArithmetic(Form &form, Type type) {
  using W = uint32_t;
  std::string_view name = form.opcode;
  if (name == "neg")
    return halfwise<W>(form, type, std::negate());
  if (name == "abs")
    return halfwise<W>(form, type, [](double a) { return std::abs(a); });
  if (name == "min")
    return halfwise<W, W>(form, type, extreme<false, double>);
  if (name == "max" && form.take("NaN"))
    return halfwise<W, W>(form, type, [](double a, double b) {
      return std::isnan(a) || std::isnan(b) ? a + b : extreme<true>(a, b);
    });
  if (name == "max")
    return halfwise<W, W>(form, type, extreme<true, double>);
  form.take("rn");
  if (name == "add")
    return halfwise<W, W>(form, type, std::plus());
  if (name == "sub")
    return halfwise<W, W>(form, type, std::minus());
  if (name == "mul")
    return halfwise<W, W>(form, type, std::multiplies());
  form.require(name == "fma");
  return halfwise<W, W, W>(
      form, type, [](double a, double b, double c) { return a * b + c; });
}

Action saturating(Action action, Operand result) {
  return [action = std::move(action), result](Warp &warp) {
    action(warp);
    Row row = *warp.in(result);
    for (uint32_t &word : row)
      word = std::bit_cast<uint32_t>(saturate(std::bit_cast<float>(word)));
    warp.write(result, row);
  };
}

} // namespace

Action decodeFloat(Form &form) {
  bool isApproximation = form.isOneOf({"ex2", "lg2", "sin", "cos", "tanh"});
  if (!isApproximation &&
      !form.isOneOf({"add", "sub", "mul", "fma", "mad", "div", "min", "max",
                     "neg", "abs", "copysign", "rcp", "sqrt", "rsqrt"}))
    return {};
  if (!form.peekType() || form.peekType()->isInteger())
    return {};
  Type type = form.takeType();
  if (type.kind == Type::Bfloat)
    return bfloatArithmetic(form, type);
  FloatMode mode = takeFloatMode(form);
  if (type == f64 && !isApproximation)
    return inMode(mode, arithmetic<double>(form));
  form.require(type == f32);
  Operand result = form.output(form.peek(), f32);
  Action action =
      isApproximation ? approximation(form) : arithmetic<float>(form);
  return inMode(mode, form.take("sat") ? saturating(action, result) : action);
}

} // namespace emulator::ptx
