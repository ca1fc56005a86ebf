// What the names in a kernel stand for.

#ifndef SPCC_TEST_EMULATOR_PTX_DECODE_SYMBOLS_H
#define SPCC_TEST_EMULATOR_PTX_DECODE_SYMBOLS_H

#include "Program.h"
#include "decode/RegisterPlan.h"
#include "decode/Syntax.h"

#include <deque>
#include <unordered_map>

namespace emulator::ptx {

struct Symbol {
  enum Kind { Register, Storage, Labels };
  Kind kind = Register;
  /// Of a register.
  uint32_t id = 0;
  Type type = b32;
  /// Of storage.
  Space space = Space::Generic;
  uint64_t address = 0;
  std::vector<uint32_t> labels;
};

/// Lays registers, constants and variables out in `program` as they are met.
class Symbols {
public:
  /// Without a plan, every operand is in row 0 and only the tallies count.
  Symbols(const Module &module, Program &program, const RegisterPlan *plan,
          uint32_t dynamicSharedAddress);

  void openScope() { scopes.emplace_back(); }
  void closeScope() { scopes.pop_back(); }
  void define(std::string_view name, const Symbol &symbol);
  void declare(const Variable &variable);
  void declareKernelParameter(const Variable &variable);
  const Symbol &find(std::string_view name);

  Symbol newRegister(Type type);
  uint32_t newLabel();
  Operand operandOf(const Symbol &symbol) const;
  Operand constant(uint64_t bits);

  const std::vector<unsigned> &rowsOfRegisters() const { return registerRows; }
  /// The first address after the static variables that suits the dynamic ones.
  uint32_t endOfStaticShared() const;

  /// The name of the flag that add.cc sets.
  static constexpr std::string_view carry = "carry flag";

private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, Type> families;
  };

  Symbol allocate(const Variable &variable);
  Symbol allocateTable(const Variable &variable);
  Symbol findInModule(std::string_view name);

  const Module &module;
  Program &program;
  const RegisterPlan *plan;
  std::deque<Scope> scopes{1};
  std::vector<unsigned> registerRows;
  std::unordered_map<uint64_t, uint32_t> constantRows;
  size_t dynamicAlignment = 16;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_DECODE_SYMBOLS_H
