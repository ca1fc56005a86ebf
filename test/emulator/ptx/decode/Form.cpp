#include "decode/Form.h"

#include "decode/Symbols.h"

#include <algorithm>

namespace emulator::ptx {

Form::Form(const Statement &statement, Symbols &symbols)
    : statement(statement), symbols(symbols),
      modifiers(splitAtDots(statement.name)) {
  require(!modifiers.empty());
  opcode = modifiers.front();
  modifiers.erase(modifiers.begin());
}

void Form::require(bool condition) const {
  if (!condition)
    fail("unknown form of an instruction");
}

void Form::finish() const {
  if (!modifiers.empty())
    fail("unknown modifier .{}", modifiers.front());
  require(!hasOperand());
}

bool Form::isOneOf(std::initializer_list<std::string_view> opcodes) const {
  return std::ranges::find(opcodes, opcode) != opcodes.end();
}

bool Form::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::string_view
Form::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (std::string_view choice : choices)
    if (take(choice))
      return choice;
  return {};
}

std::string_view Form::takePrefixed(std::string_view prefix) {
  for (std::string_view modifier : modifiers)
    if (modifier.starts_with(prefix))
      return takeOneOf({modifier});
  return {};
}

void Form::expect(std::initializer_list<std::string_view> required) {
  for (std::string_view modifier : required)
    require(take(modifier));
}

std::optional<Type> Form::peekType() const {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = parseType(modifier))
      return type;
  return std::nullopt;
}

Type Form::takeType() {
  std::optional<Type> type = peekType();
  require(type.has_value());
  modifiers.erase(std::ranges::find(modifiers, type, parseType));
  return *type;
}

Space Form::takeSpace() {
  for (std::string_view modifier : modifiers) {
    // A cluster is one block here, so its shared memory is that block's.
    std::string_view name = modifier.substr(0, modifier.find("::"));
    Space space = name == "global"   ? Space::Global
                  : name == "shared" ? Space::Shared
                  : name == "local"  ? Space::Local
                  : name == "param"  ? Space::Param
                  : name == "const"  ? Space::Const
                                     : Space::Generic;
    if (space != Space::Generic && take(modifier))
      return space;
  }
  return Space::Generic;
}

const Argument &Form::peek() const {
  require(hasOperand());
  return statement.arguments[position];
}

const Argument &Form::next() {
  const Argument &argument = peek();
  ++position;
  return argument;
}

std::span<const Argument> Form::nextList(size_t count) {
  const Argument &argument = next();
  std::span<const Argument> items = argument.kind == Argument::List
                                        ? std::span(argument.items)
                                        : std::span(&argument, 1);
  require(items.size() == count);
  return items;
}

Operand Form::constant(uint64_t bits) { return symbols.constant(bits); }

Operand Form::input(const Argument &argument, Type type) {
  if (argument.kind == Argument::Literal)
    return constant(parseLiteral(argument.text, argument.negated, type));
  require(argument.kind == Argument::Name && !argument.negated);
  if (argument.text == "WARP_SZ")
    return constant(warpSize);
  const Symbol &symbol = symbols.find(argument.text);
  if (symbol.kind == Symbol::Storage)
    return constant(symbol.address + argument.offset);
  require(symbol.kind == Symbol::Register && symbol.type.bits >= type.bits &&
          argument.offset == 0);
  use.reads.push_back(symbol.id);
  return symbols.operandOf(symbol);
}

Operand Form::output(const Argument &argument, Type type) {
  require(argument.kind == Argument::Name && !argument.negated);
  Symbol symbol = argument.text == "_" ? symbols.newRegister(type)
                                       : symbols.find(argument.text);
  require(symbol.kind == Symbol::Register &&
          (symbol.type.bits == 64) == (type.bits == 64));
  use.writes.push_back(symbol.id);
  return symbols.operandOf(symbol);
}

std::vector<Operand> Form::inputs(Type type, size_t count) {
  std::vector<Operand> operands;
  for (const Argument &item : nextList(count))
    operands.push_back(input(item, type));
  return operands;
}

std::vector<Operand> Form::outputs(Type type, size_t count) {
  std::vector<Operand> operands;
  for (const Argument &item : nextList(count))
    operands.push_back(output(item, type));
  return operands;
}

std::pair<Operand, Operand> Form::outputWithPredicate(Type type) {
  const Argument &argument = next();
  if (argument.kind == Argument::Pair)
    return {output(argument.items[0], type), output(argument.items[1], pred)};
  return {output(argument, type), output({.text = "_"}, pred)};
}

Type Form::declaredType(const Argument &argument, Type fallback) {
  if (argument.kind != Argument::Name || argument.text == "_")
    return fallback;
  const Symbol &symbol = symbols.find(argument.text);
  return symbol.kind == Symbol::Register ? symbol.type : fallback;
}

Predicate Form::predicate(const Argument &argument) {
  if (argument.kind == Argument::Literal)
    return {input(argument, pred)};
  return {input({.kind = argument.kind, .text = argument.text}, pred),
          argument.negated};
}

Address Form::address(const Argument &base, Space space) {
  if (base.kind == Argument::Literal)
    return {space, input(base, b64), true, base.offset};
  const Symbol &symbol = symbols.find(base.text);
  if (symbol.kind == Symbol::Register)
    return {space, input({.text = base.text}, b32), symbol.type.bits == 64,
            base.offset};
  require(symbol.kind == Symbol::Storage &&
          (space == symbol.space || space == Space::Generic ||
           (space == Space::Param && symbol.space == Space::Local)));
  return {symbol.space, constant(symbol.address), true, base.offset};
}

Address Form::address(Space space) {
  const Argument &argument = next();
  require(argument.kind == Argument::Memory && argument.items.size() == 1);
  return address(argument.items[0], space);
}

int64_t Form::immediate() {
  const Argument &argument = next();
  require(argument.kind == Argument::Literal);
  return parseLiteral(argument.text, argument.negated, b64);
}

std::vector<uint32_t> Form::labels() {
  const Symbol &symbol = symbols.find(next().text);
  require(symbol.kind == Symbol::Labels);
  return symbol.labels;
}

Operand Form::carryFlag() { return input({.text = Symbols::carry}, pred); }

} // namespace emulator::ptx
