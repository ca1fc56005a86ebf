// The syntax of PTX. Every view points into the module's text.

#ifndef SPCC_TEST_EMULATOR_PTX_DECODE_SYNTAX_H
#define SPCC_TEST_EMULATOR_PTX_DECODE_SYNTAX_H

#include "Lanes.h"

#include <map>
#include <optional>

namespace emulator::ptx {

struct Type {
  enum Kind { Bits, Unsigned, Signed, Float, Bfloat, Pred };
  Kind kind;
  /// 32 for a pair of bf16.
  unsigned bits;

  bool operator==(const Type &) const = default;
  bool isInteger() const { return kind <= Signed; }
  unsigned bytes() const { return bits / 8; }
};

constexpr Type b16{Type::Bits, 16}, b32{Type::Bits, 32}, b64{Type::Bits, 64},
    f32{Type::Float, 32}, f64{Type::Float, 64}, bf16{Type::Bfloat, 16},
    bf16x2{Type::Bfloat, 32}, pred{Type::Pred, 1};

std::optional<Type> parseType(std::string_view name);

/// The bits of a literal, as a value of `type`.
uint64_t parseLiteral(std::string_view text, bool negated, Type type);

/// Splits at each dot, and drops empty parts.
std::vector<std::string_view> splitAtDots(std::string_view word);

struct Argument {
  enum Kind {
    Name,
    Literal,
    /// In braces or parentheses.
    List,
    /// Two destinations with a bar between them.
    Pair,
    /// In square brackets.
    Memory
  };
  Kind kind = Name;
  std::string_view text;
  bool negated = false;
  int64_t offset = 0;
  std::vector<Argument> items;
};

struct Variable {
  std::string_view name, space;
  Type type = b32;
  size_t alignment = 0, elements = 1;
  /// Declares every register whose name is `name` and a number.
  bool isFamily = false;
  bool isExtern = false;
  std::vector<Argument> initializer;

  size_t bytes() const { return elements * type.bytes(); }
};

struct Statement {
  enum Kind { Operation, Label, BranchTargets, Declaration, Scope };
  Kind kind = Operation;
  /// The opcode with its modifiers, or the label.
  std::string_view name;
  std::string_view text;
  std::optional<Argument> guard;
  std::vector<Argument> arguments;
  std::vector<Variable> variables;
  std::vector<Statement> body;
};

struct Function {
  std::vector<Variable> results, parameters;
  /// Such as maxntid, with the product of its numbers.
  std::map<std::string_view, uint32_t> directives;
  std::vector<Statement> body;
};

/// Knows where each top-level definition is, and parses those asked for.
class Module {
public:
  explicit Module(std::string_view text);

  std::optional<Function> function(std::string_view name) const;
  std::optional<Variable> variable(std::string_view name) const;

private:
  std::map<std::string_view, std::string_view> functions, variables;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_DECODE_SYNTAX_H
