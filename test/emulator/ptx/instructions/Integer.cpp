// Integer arithmetic.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"

namespace emulator::ptx {
namespace {

/// Twice as wide, with the same sign.
template <typename T>
using Wide = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t,
                       std::conditional_t<sizeof(T) == 4, int64_t, __int128_t>>,
    std::conditional_t<
        sizeof(T) == 2, uint32_t,
        std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>>>;

template <typename T>
T highProduct(T a, T b) {
  return T(Wide<T>(a) * b >> sizeof(T) * 8);
}

/// The library is built with -fwrapv, so signed arithmetic wraps here as well.
template <typename T>
Action multiply(Form &form) {
  bool adds = form.opcode == "mad";
  if (form.take("lo"))
    return adds ? lanewise(form, [](T a, T b, T c) { return T(a * b + c); })
                : lanewise(form, [](T a, T b) { return T(a * b); });
  if (form.take("hi"))
    return adds ? lanewise(form, [](T a, T b,
                                    T c) { return T(highProduct(a, b) + c); })
                : lanewise(form, [](T a, T b) { return highProduct(a, b); });
  if constexpr (sizeof(T) < 8) {
    using W = Wide<T>;
    if (form.take("wide"))
      return adds ? lanewise(form, [](T a, T b, W c) { return W(a) * b + c; })
                  : lanewise(form, [](T a, T b) { return W(a) * b; });
  }
  fail("unknown form of a multiplication");
}

template <typename T>
Action divide(Form &form) {
  // Dividing by zero gives an unspecified value and no trap.
  bool wantsRemainder = form.opcode == "rem";
  return lanewise(form, [wantsRemainder](T a, T b) -> T {
    if (b == 0)
      return T(poison);
    if (std::is_signed_v<T> && b == T(-1))
      return wantsRemainder ? 0 : -a;
    return wantsRemainder ? a % b : a / b;
  });
}

template <typename T>
Action arithmetic(Form &form) {
  std::string_view name = form.opcode;
  if (name == "add")
    return lanewise(form, [](T a, T b) { return T(a + b); });
  if (name == "sub")
    return lanewise(form, [](T a, T b) { return T(a - b); });
  if (name == "min")
    return lanewise(form, [](T a, T b) { return a < b ? a : b; });
  if (name == "max")
    return lanewise(form, [](T a, T b) { return a > b ? a : b; });
  if (name == "neg")
    return lanewise(form, [](T a) { return T(-a); });
  if (name == "abs")
    return lanewise(form, [](T a) { return T(a > 0 ? a : -a); });
  if (name == "div" || name == "rem")
    return divide<T>(form);
  return multiply<T>(form);
}

/// The steps of a sum that is wider than a register.
template <typename T>
Action withCarry(Form &form, bool setsCarry) {
  using Unsigned = std::make_unsigned_t<T>;
  bool usesCarry = form.opcode.size() == 4;
  bool subtracts = form.opcode.starts_with("sub");
  bool multiplies = form.opcode.starts_with("mad");
  bool isHigh = multiplies && form.take("hi");
  form.require(!multiplies || isHigh || form.take("lo"));
  Operand target = form.output(typeOf<T>()), first = form.input(typeOf<T>());
  Operand factor = multiplies ? form.input(typeOf<T>()) : form.constant(1);
  Operand second = form.input(typeOf<T>()), flag = form.carryFlag();
  return [=](Warp &warp) {
    warp.eachActive([&](unsigned lane) {
      T a = laneValue<T>(warp.in(first), lane);
      T b = laneValue<T>(warp.in(factor), lane);
      uint32_t &carry = (*warp.out(flag))[lane];
      __uint128_t left = Unsigned(isHigh ? highProduct(a, b) : a * b);
      __uint128_t right = laneValue<Unsigned>(warp.in(second), lane);
      right += usesCarry && carry;
      __uint128_t result = subtracts ? left - right : left + right;
      setLaneValue(warp.out(target), lane, Unsigned(result));
      if (setsCarry)
        carry = result != Unsigned(result);
    });
  };
}

} // namespace

Action decodeInteger(Form &form) {
  bool usesCarry = form.isOneOf({"addc", "subc", "madc"});
  if (!usesCarry && !form.isOneOf({"add", "sub", "mul", "mad", "div", "rem",
                                   "min", "max", "neg", "abs"}))
    return {};
  bool setsCarry =
      (usesCarry || form.isOneOf({"add", "sub", "mad"})) && form.take("cc");
  return withInteger(form, form.takeType(), [&]<typename T>() {
    return usesCarry || setsCarry ? withCarry<T>(form, setsCarry)
                                  : arithmetic<T>(form);
  });
}

} // namespace emulator::ptx
