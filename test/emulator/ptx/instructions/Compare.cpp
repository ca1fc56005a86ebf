// setp and set.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"
#include "instructions/Rounding.h"

#include <map>

namespace emulator::ptx {
namespace {

/// A comparison is the set of the outcomes for which it holds.
enum Outcome : uint32_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

uint32_t takeComparison(Form &form) {
  static const std::map<std::string_view, uint32_t> comparisons{
      {"eq", Equal},
      {"ne", Less | Greater},
      {"lt", Less},
      {"le", Less | Equal},
      {"gt", Greater},
      {"ge", Greater | Equal},
      {"lo", Less},
      {"ls", Less | Equal},
      {"hi", Greater},
      {"hs", Greater | Equal},
      {"equ", Unordered | Equal},
      {"neu", Unordered | Less | Greater},
      {"ltu", Unordered | Less},
      {"leu", Unordered | Less | Equal},
      {"gtu", Unordered | Greater},
      {"geu", Unordered | Greater | Equal},
      {"num", Less | Equal | Greater},
      {"nan", Unordered}};
  for (auto [name, outcomes] : comparisons)
    if (form.take(name))
      return outcomes;
  fail("unknown comparison");
}

template <typename T>
uint32_t outcomeOf(T a, T b) {
  return a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered;
}

} // namespace

Action decodeCompare(Form &form) {
  if (!form.isOneOf({"setp", "set"}))
    return {};
  uint32_t outcomes = takeComparison(form), truth = 1;
  if (form.opcode == "set") {
    Type result = form.takeType();
    form.require(result.bits == 32 && result != bf16x2);
    truth = result == f32 ? std::bit_cast<uint32_t>(1.0F) : ~0U;
  }
  auto compare = [&]<typename T>() {
    return lanewise(
        form, [=](T a, T b) { return outcomeOf(a, b) & outcomes ? truth : 0; });
  };
  Type type = form.takeType();
  if (type == f32)
    return inMode({.flushesSubnormals = form.take("ftz")},
                  compare.operator()<float>());
  if (type == f64)
    return compare.operator()<double>();
  if (type == bf16)
    return lanewise(form, [=](uint16_t a, uint16_t b) {
      return outcomeOf(fromBf16(a), fromBf16(b)) & outcomes ? truth : 0;
    });
  return withInteger(form, type, compare);
}

} // namespace emulator::ptx
