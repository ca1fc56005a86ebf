// cvt.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"
#include "instructions/Rounding.h"

#include <limits>

namespace emulator::ptx {
namespace {

/// As withInteger, with the bytes that only cvt computes on.
template <typename Body>
Action withAnyInteger(Form &form, Type type, Body body) {
  if (type.bits != 8)
    return withInteger(form, type, body);
  return type.kind == Type::Signed ? body.template operator()<int8_t>()
                                   : body.template operator()<uint8_t>();
}

template <typename Body>
Action withFloat(Form &form, Type type, Body body) {
  form.require(type.kind == Type::Float);
  return type == f32 ? body.template operator()<float>()
                     : body.template operator()<double>();
}

/// Takes .rni and its kin. std::nearbyint then rounds in that way.
std::optional<FloatMode> takeIntegerRounding(Form &form) {
  std::string_view name = form.takeOneOf({"rni", "rzi", "rmi", "rpi"});
  if (name.empty())
    return std::nullopt;
  return FloatMode{roundingOf(name), form.take("ftz")};
}

Action betweenIntegers(Form &form, Type to, Type from) {
  return withAnyInteger(form, from, [&]<typename From>() {
    if (to.bits == 64)
      return lanewise(form, [](From a) { return uint64_t(int64_t(a)); });
    // A result narrower than its register is extended to fill it.
    unsigned spare = 32 - to.bits;
    bool isSigned = to.kind == Type::Signed;
    return lanewise(form, [=](From a) {
      uint32_t high = uint32_t(int64_t(a)) << spare;
      return isSigned ? uint32_t(int32_t(high) >> spare) : high >> spare;
    });
  });
}

template <typename To, typename From>
To clampToInteger(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value))
    return sizeof(To) == 8 || sizeof(From) == 8
               ? To(To{1} << (sizeof(To) * 8 - 1))
               : 0;
  return value >= From(Limits::max())   ? Limits::max()
         : value <= From(Limits::min()) ? Limits::min()
                                        : To(value);
}

Action floatToInteger(Form &form, Type to, Type from) {
  std::optional<FloatMode> mode = takeIntegerRounding(form);
  form.require(mode.has_value());
  form.take("sat");
  return inMode(*mode, withFloat(form, from, [&]<typename From>() {
    return withAnyInteger(form, to, [&]<typename To>() {
      return lanewise(
          form, [](From a) { return clampToInteger<To>(std::nearbyint(a)); });
    });
  }));
}

Action toFloat(Form &form, Type to, Type from) {
  if (std::optional<FloatMode> mode = takeIntegerRounding(form)) {
    form.require(to == from);
    return inMode(*mode, withFloat(form, to, [&]<typename T>() {
      return lanewise(form, [](T a) { return std::nearbyint(a); });
    }));
  }
  FloatMode mode = takeFloatMode(form);
  if (to == f32 && from == f32 && form.take("sat"))
    return inMode(mode, lanewise(form, [](float a) { return saturate(a); }));
  return inMode(mode, withFloat(form, to, [&]<typename To>() {
                  if (from == bf16)
                    return lanewise(form,
                                    [](uint16_t a) { return To(fromBf16(a)); });
                  auto convert = [&]<typename From>() {
                    return lanewise(form, [](From a) { return To(a); });
                  };
                  return from.isInteger() ? withAnyInteger(form, from, convert)
                                          : withFloat(form, from, convert);
                }));
}

Action toBfloat(Form &form, Type to, Type from) {
  form.expect({"rn"});
  if (to == bf16x2) {
    form.require(from == f32);
    return lanewise(form, [](float high, float low) {
      return toBf16(high) << 16 | toBf16(low);
    });
  }
  if (from.kind == Type::Float)
    return withFloat(form, from, [&]<typename From>() {
      return lanewise(form, [](From a) { return toBf16(a); });
    });
  form.require(from.bits <= 32);
  return withInteger(form, from, [&]<typename From>() {
    return lanewise(form, [](From a) { return toBf16(double(a)); });
  });
}

} // namespace

Action decodeConvert(Form &form) {
  if (form.opcode != "cvt")
    return {};
  Type to = form.takeType(), from = form.takeType();
  if (to.kind == Type::Bfloat)
    return toBfloat(form, to, from);
  if (!to.isInteger())
    return toFloat(form, to, from);
  return from.isInteger() ? betweenIntegers(form, to, from)
                          : floatToInteger(form, to, from);
}

} // namespace emulator::ptx
