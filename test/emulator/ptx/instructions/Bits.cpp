// Logic, shifts and bit fields.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"

namespace emulator::ptx {
namespace {

template <typename T>
constexpr uint32_t width = sizeof(T) * 8;

template <typename T>
T lowBits(uint32_t count) {
  return count >= width<T> ? T(~T{0}) : T((T{1} << count) - 1);
}

template <typename T>
Action logic(Form &form) {
  if (form.opcode == "and")
    return lanewise(form, [](T a, T b) { return T(a & b); });
  if (form.opcode == "or")
    return lanewise(form, [](T a, T b) { return T(a | b); });
  if (form.opcode == "xor")
    return lanewise(form, [](T a, T b) { return T(a ^ b); });
  if constexpr (std::is_same_v<T, bool>)
    return lanewise(form, [](T a) { return !a; });
  else
    return lanewise(form, [](T a) { return T(~a); });
}

template <typename T>
T shiftRight(T value, uint32_t count) {
  if constexpr (std::is_signed_v<T>)
    return T(value >> std::min(count, width<T> - 1));
  else
    return count < width<T> ? T(value >> count) : 0;
}

template <typename T>
T shiftLeft(T value, uint32_t count) {
  return count < width<T> ? T(value << count) : 0;
}

template <typename T>
Action signAware(Form &form) {
  using Unsigned = std::make_unsigned_t<T>;
  if (form.opcode == "shr")
    return lanewise(form,
                    [](T a, uint32_t count) { return shiftRight(a, count); });
  if (form.opcode == "bfe")
    return lanewise(form, [](T a, uint32_t start, uint32_t length) {
      start &= 0xFF;
      length &= 0xFF;
      auto mask = lowBits<Unsigned>(length);
      bool isNegative = std::is_signed_v<T> && length != 0 &&
                        (shiftRight(a, start + length - 1) & 1);
      return T((shiftRight(a, start) & mask) | (isNegative ? ~mask : 0));
    });
  bool wantsShift = form.take("shiftamt");
  return lanewise(form, [wantsShift](T a) -> uint32_t {
    auto bits = Unsigned(std::cmp_less(a, 0) ? ~a : a);
    if (bits == 0)
      return ~0U;
    return wantsShift ? std::countl_zero(bits) : std::bit_width(bits) - 1;
  });
}

template <typename T>
Action signless(Form &form) {
  if (form.opcode == "shl")
    return lanewise(form,
                    [](T a, uint32_t count) { return shiftLeft(a, count); });
  if (form.opcode == "popc")
    return lanewise(form, [](T a) { return std::popcount(a); });
  if (form.opcode == "clz")
    return lanewise(form, [](T a) { return std::countl_zero(a); });
  if (form.opcode == "brev")
    return lanewise(form, [](T a) {
      T reversed = 0;
      for (uint32_t bit = 0; bit < width<T>; ++bit)
        reversed = T(reversed << 1 | (a >> bit & 1));
      return reversed;
    });
  if (form.opcode == "bfi")
    return lanewise(form, [](T field, T base, uint32_t start, uint32_t length) {
      T mask = shiftLeft(lowBits<T>(length & 0xFF), start & 0xFF);
      return T((base & ~mask) | (shiftLeft(field, start & 0xFF) & mask));
    });
  return logic<T>(form);
}

Action funnelShift(Form &form) {
  bool isLeft = form.take("l"), wraps = form.take("wrap");
  form.require((isLeft || form.take("r")) && (wraps || form.take("clamp")));
  return lanewise(form, [=](uint32_t low, uint32_t high, uint32_t count) {
    count = wraps ? count % 32 : std::min(count, 32U);
    return uint32_t((uint64_t{high} << 32 | low) >>
                    (isLeft ? 32 - count : count));
  });
}

Action permuteBytes(Form &form) {
  return lanewise(form, [](uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result = 0;
    for (unsigned place = 0; place < 4; ++place) {
      uint32_t selector = selectors >> 4 * place;
      uint32_t byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xFF;
      result |= (selector & 8 ? (byte >> 7) * 0xFF : byte) << 8 * place;
    }
    return result;
  });
}

Action lookUpLogic(Form &form) {
  return lanewise(form, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (unsigned entry = 0; entry < 8; ++entry)
      result |= -(table >> entry & 1) & (entry & 4 ? a : ~a) &
                (entry & 2 ? b : ~b) & (entry & 1 ? c : ~c);
    return result;
  });
}

} // namespace

Action decodeBits(Form &form) {
  bool isLogic = form.isOneOf({"and", "or", "xor", "not"});
  if (isLogic && form.take("pred"))
    return logic<bool>(form);
  if (isLogic || form.isOneOf({"shl", "popc", "clz", "brev", "bfi"}))
    return withUnsigned(form, form.takeType(),
                        [&]<typename T>() { return signless<T>(form); });
  if (form.isOneOf({"shr", "bfe", "bfind"}))
    return withInteger(form, form.takeType(),
                       [&]<typename T>() { return signAware<T>(form); });
  if (!form.isOneOf({"shf", "prmt", "lop3"}))
    return {};
  form.expect({"b32"});
  return form.opcode == "shf"    ? funnelShift(form)
         : form.opcode == "prmt" ? permuteBytes(form)
                                 : lookUpLogic(form);
}

} // namespace emulator::ptx
