// Makes an instruction out of a function of one lane's values.

#ifndef SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_LANEWISE_H
#define SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_LANEWISE_H

#include "decode/Form.h"
#include "machine/Warp.h"

#include <utility>

namespace emulator::ptx {

template <typename T>
constexpr Type typeOf() {
  if constexpr (std::is_same_v<T, bool>)
    return pred;
  else
    return {std::is_floating_point_v<T> ? Type::Float : Type::Bits,
            sizeof(T) * 8};
}

template <typename T>
T laneValue(const Row *rows, unsigned lane) {
  if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(rows[0][lane] | uint64_t{rows[1][lane]} << 32);
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(rows[0][lane]);
  else
    return static_cast<T>(rows[0][lane]);
}

template <typename T>
void setLaneValue(Row *rows, unsigned lane, T value) {
  if constexpr (sizeof(T) == 8) {
    rows[0][lane] = uint32_t(std::bit_cast<uint64_t>(value));
    rows[1][lane] = uint32_t(std::bit_cast<uint64_t>(value) >> 32);
  } else if constexpr (sizeof(T) == 4) {
    rows[0][lane] = std::bit_cast<uint32_t>(value);
  } else {
    rows[0][lane] = uint32_t(int32_t{value});
  }
}

namespace detail {

template <typename Result, typename... Inputs, typename Function,
          size_t... Index>
Action lanewise(Form &form, Function function, std::index_sequence<Index...>) {
  Operand output = form.output(typeOf<Result>());
  std::array<Operand, sizeof...(Inputs)> inputs{
      form.input(typeOf<Inputs>())...};
  return [=](Warp &warp) {
    const Row *rows[] = {warp.in(inputs[Index])...};
    Row result[sizeof(Result) == 8 ? 2 : 1];
    for (unsigned lane = 0; lane < warpSize; ++lane)
      setLaneValue(result, lane,
                   function(laneValue<Inputs>(rows[Index], lane)...));
    for (unsigned half = 0; half < std::size(result); ++half)
      warp.write(output, result[half], half);
  };
}

template <typename Function, typename Result, typename... Inputs>
Action lanewise(Form &form, Function function,
                Result (Function::*)(Inputs...) const) {
  return lanewise<Result, Inputs...>(form, function,
                                     std::index_sequence_for<Inputs...>());
}

} // namespace detail

/// The lambda's signature gives the operands' types. It runs on inactive lanes
/// too, so that the loop vectorises, and must be safe for any values.
template <typename Function>
Action lanewise(Form &form, Function function) {
  return detail::lanewise(form, function, &Function::operator());
}

/// Calls `body<T>()` with the unsigned type as wide as `type`.
template <typename Body>
Action withUnsigned(Form &form, Type type, Body body) {
  form.require(type.bits >= 16);
  return type.bits == 16   ? body.template operator()<uint16_t>()
         : type.bits == 32 ? body.template operator()<uint32_t>()
                           : body.template operator()<uint64_t>();
}

/// Calls `body<T>()` with the integer type that `type` names.
template <typename Body>
Action withInteger(Form &form, Type type, Body body) {
  form.require(type.isInteger());
  return withUnsigned(form, type, [&]<typename T>() {
    return type.kind == Type::Signed
               ? body.template operator()<std::make_signed_t<T>>()
               : body.template operator()<T>();
  });
}

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_LANEWISE_H
