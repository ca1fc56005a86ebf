// One statement while it is decoded.

#ifndef SPCC_TEST_EMULATOR_PTX_DECODE_FORM_H
#define SPCC_TEST_EMULATOR_PTX_DECODE_FORM_H

#include "Program.h"
#include "decode/RegisterPlan.h"
#include "decode/Syntax.h"

namespace emulator::ptx {

class Symbols;

/// A decoder takes the modifiers that it understands and the operands in their
/// order. Whatever it leaves is an error, so nothing is ignored by accident.
class Form {
public:
  Form(const Statement &statement, Symbols &symbols);

  std::string_view opcode;
  RegisterUse use;

  bool isOneOf(std::initializer_list<std::string_view> opcodes) const;
  bool take(std::string_view modifier);
  /// The first of `choices` that is there, or an empty view.
  std::string_view takeOneOf(std::initializer_list<std::string_view> choices);
  std::string_view takePrefixed(std::string_view prefix);
  void expect(std::initializer_list<std::string_view> required);
  Type takeType();
  std::optional<Type> peekType() const;
  Space takeSpace();

  size_t operandsLeft() const { return statement.arguments.size() - position; }
  bool hasOperand() const { return operandsLeft() > 0; }
  const Argument &peek() const;
  const Argument &next();

  Operand input(const Argument &argument, Type type);
  Operand output(const Argument &argument, Type type);
  Operand input(Type type) { return input(next(), type); }
  Operand output(Type type) { return output(next(), type); }
  /// A list in braces, or a single operand.
  std::vector<Operand> inputs(Type type, size_t count);
  std::vector<Operand> outputs(Type type, size_t count);
  /// A destination that may have a predicate after a bar.
  std::pair<Operand, Operand> outputWithPredicate(Type type);
  std::span<const Argument> nextList(size_t count);
  /// The type that a register was declared with; `fallback` for all else.
  Type declaredType(const Argument &argument, Type fallback);
  Predicate predicate(const Argument &argument);
  Address address(const Argument &base, Space space);
  Address address(Space space);
  int64_t immediate();
  std::vector<uint32_t> labels();
  Operand constant(uint64_t bits);
  Operand carryFlag();

  /// Fails unless `condition` holds.
  void require(bool condition) const;
  void finish() const;

private:
  const Statement &statement;
  Symbols &symbols;
  std::vector<std::string_view> modifiers;
  size_t position = 0;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_DECODE_FORM_H
