#include "decode/Symbols.h"

#include "machine/Specials.h"

#include <cstring>
#include <ranges>

namespace emulator::ptx {
namespace {

size_t alignUp(size_t offset, size_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

/// Appends a variable to a space that holds `size` bytes so far.
template <typename Size>
Symbol append(const Variable &variable, Space space, Size &size,
              uint64_t start = 0) {
  size_t offset = alignUp(size, variable.alignment);
  size = offset + variable.bytes();
  return {.kind = Symbol::Storage, .space = space, .address = start + offset};
}

} // namespace

Symbols::Symbols(const Module &module, Program &program,
                 const RegisterPlan *plan, uint32_t dynamicSharedAddress)
    : module(module), program(program), plan(plan) {
  program.dynamicSharedAddress = dynamicSharedAddress;
  define(carry, newRegister(pred));
}

void Symbols::define(std::string_view name, const Symbol &symbol) {
  scopes.back().names[name] = symbol;
}

void Symbols::declare(const Variable &variable) {
  if (variable.isFamily)
    scopes.back().families[variable.name] = variable.type;
  else
    define(variable.name, allocate(variable));
}

void Symbols::declareKernelParameter(const Variable &variable) {
  Signature &signature = program.signature;
  Symbol symbol = append(variable, Space::Param, signature.parameterBytes);
  signature.parameters.push_back({symbol.address, variable.bytes()});
  define(variable.name, symbol);
}

Symbol Symbols::allocate(const Variable &variable) {
  if (variable.space == "reg")
    return newRegister(variable.type);
  // The arguments of a call live in local memory.
  if (variable.space == "local" || variable.space == "param")
    return append(variable, Space::Local, program.localBytes);
  if (variable.space != "shared")
    return allocateTable(variable);
  if (!variable.isExtern)
    return append(variable, Space::Shared, program.signature.staticSharedBytes,
                  firstSharedAddress);
  dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
  return {.kind = Symbol::Storage,
          .space = Space::Shared,
          .address = program.dynamicSharedAddress};
}

Symbol Symbols::allocateTable(const Variable &variable) {
  if (variable.isExtern || variable.alignment > alignof(std::max_align_t) ||
      variable.initializer.size() > variable.elements)
    fail("the variable {} is of an unknown form", variable.name);
  std::byte *next = program.tables.emplace_back(variable.bytes()).data();
  auto address = reinterpret_cast<uint64_t>(next);
  for (const Argument &element : variable.initializer) {
    uint64_t bits = parseLiteral(element.text, element.negated, variable.type);
    std::memcpy(next, &bits, variable.type.bytes());
    next += variable.type.bytes();
  }
  return {.kind = Symbol::Storage,
          .space = variable.space == "const" ? Space::Const : Space::Global,
          .address = address};
}

const Symbol &Symbols::find(std::string_view name) {
  std::string_view family =
      name.substr(0, name.find_last_not_of("0123456789") + 1);
  for (Scope &scope : scopes | std::views::reverse) {
    if (auto found = scope.names.find(name); found != scope.names.end())
      return found->second;
    if (auto found = scope.families.find(family); found != scope.families.end())
      return scope.names[name] = newRegister(found->second);
  }
  return scopes.front().names[name] = findInModule(name);
}

Symbol Symbols::findInModule(std::string_view name) {
  if (auto *value = findSpecial(name)) {
    Symbol symbol = newRegister(b32);
    program.specials.push_back({operandOf(symbol).row, value});
    return symbol;
  }
  if (std::optional<Variable> variable = module.variable(name))
    return allocate(*variable);
  fail("unknown name {}", name);
}

Symbol Symbols::newRegister(Type type) {
  registerRows.push_back(type.bits == 64 ? 2 : 1);
  return {.id = uint32_t(registerRows.size() - 1), .type = type};
}

uint32_t Symbols::newLabel() {
  program.labels.push_back(0);
  return program.labels.size() - 1;
}

Operand Symbols::operandOf(const Symbol &symbol) const {
  return {plan ? plan->rowOf[symbol.id] : 0, false};
}

Operand Symbols::constant(uint64_t bits) {
  auto [entry, isNew] = constantRows.emplace(bits, program.constants.size());
  if (isNew) {
    program.constants.push_back(broadcast(bits));
    program.constants.push_back(broadcast(bits >> 32));
  }
  return {entry->second, true};
}

uint32_t Symbols::endOfStaticShared() const {
  return alignUp(firstSharedAddress + program.signature.staticSharedBytes,
                 dynamicAlignment);
}

} // namespace emulator::ptx
