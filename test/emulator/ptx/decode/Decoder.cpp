#include "decode/Decoder.h"

#include "decode/Symbols.h"
#include "instructions/Instructions.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace emulator::ptx {
namespace {

std::string withSingleSpaces(std::string_view text) {
  constexpr size_t longest = 120;
  std::string result;
  for (char character : text) {
    if (!std::isspace(character))
      result += character;
    else if (!result.ends_with(' '))
      result += ' ';
    if (result.size() == longest)
      return result + "...";
  }
  return result;
}

Action decodeAction(Form &form) {
  for (auto *family :
       {decodeMove, decodeFp8, decodeFloat, decodeInteger, decodeBits,
        decodeCompare, decodeConvert, decodeControl, decodeLoadStore,
        decodeAtomic, decodeWarpwide, decodeBarrier, decodeMbarrier,
        decodeBulkCopy, decodeAsyncCopy, decodeMma, decodeWgmma})
    if (Action action = family(form))
      return action;
  fail("unknown instruction");
}

/// Walks a kernel and the functions that it calls, which it inlines.
class Decoder {
public:
  Decoder(const Module &module, const RegisterPlan *plan,
          uint32_t dynamicSharedAddress)
      : symbols(module, program, plan, dynamicSharedAddress), module(module),
        plan(plan) {}

  void decodeEntry(const Function &entry) {
    for (const Variable &parameter : entry.parameters)
      symbols.declareKernelParameter(parameter);
    decodeScope(entry.body);
    decodeOperation({.name = "exit", .text = "the kernel's end"});
  }

  Program program;
  Symbols symbols;
  std::vector<RegisterUse> uses;

private:
  static constexpr std::string_view endOfCall = "end of call";

  void defineLabel(std::string_view name) {
    uint32_t label = symbols.newLabel();
    symbols.define(name, {.kind = Symbol::Labels, .labels = {label}});
  }

  void placeLabel(std::string_view name) {
    program.labels[symbols.find(name).labels[0]] = program.code.size();
    followsLabel = true;
  }

  void decodeScope(const std::vector<Statement> &statements) {
    symbols.openScope();
    for (const Statement &statement : statements)
      if (statement.kind == Statement::Label)
        defineLabel(statement.name);
    for (const Statement &statement : statements)
      decodeStatement(statement);
    symbols.closeScope();
  }

  void decodeStatement(const Statement &statement) {
    switch (statement.kind) {
    case Statement::Scope:
      return decodeScope(statement.body);
    case Statement::Label:
      return placeLabel(statement.name);
    case Statement::Declaration:
      for (const Variable &variable : statement.variables)
        symbols.declare(variable);
      return;
    case Statement::BranchTargets: {
      Symbol table{.kind = Symbol::Labels};
      for (const Argument &target : statement.arguments)
        table.labels.push_back(symbols.find(target.text).labels.at(0));
      return symbols.define(statement.name, table);
    }
    case Statement::Operation:
      if (statement.name == "call" || statement.name == "call.uni")
        return decodeCall(statement);
      if (statement.name == "ret" && callDepth > 0)
        return decodeOperation({.name = "bra",
                                .text = statement.text,
                                .guard = statement.guard,
                                .arguments = {{.text = endOfCall}}});
      return decodeOperation(statement);
    }
  }

  void decodeCall(const Statement &call) {
    constexpr unsigned deepest = 16;
    auto name =
        std::ranges::find(call.arguments, Argument::Name, &Argument::kind);
    if (name == call.arguments.end() || call.guard || callDepth == deepest)
      fail("unknown form of a call: {}", withSingleSpaces(call.text));
    std::optional<Function> callee = module.function(name->text);
    // Only a failed assert or a printf leads out of the module.
    if (!callee)
      return decodeOperation({.name = "trap", .text = call.text});

    std::vector<Variable> formals = callee->results;
    formals.insert(formals.end(), callee->parameters.begin(),
                   callee->parameters.end());
    symbols.openScope();
    size_t bound = 0;
    for (const Argument &list : call.arguments)
      for (const Argument &actual : list.items)
        symbols.define(formals.at(bound++).name, symbols.find(actual.text));
    defineLabel(endOfCall);
    ++callDepth;
    decodeScope(callee->body);
    --callDepth;
    placeLabel(endOfCall);
    symbols.closeScope();
  }

  void decodeOperation(const Statement &statement) try {
    Form form(statement, symbols);
    Instruction instruction{decodeAction(form)};
    form.finish();
    Source source{withSingleSpaces(statement.text), form.use.isMove,
                  watchedRows(form.use.reads), watchedRows(form.use.writes)};
    instruction.isWatched =
        !source.watchedReads.empty() || !source.watchedWrites.empty();
    if (statement.guard) {
      instruction.guard = form.predicate(*statement.guard);
      instruction.isGuarded = form.use.isGuarded = true;
    }
    form.use.followsLabel = std::exchange(followsLabel, false);
    uses.push_back(std::move(form.use));
    program.code.push_back(std::move(instruction));
    program.sources.push_back(std::move(source));
  } catch (const Fault &fault) {
    fail("{}: {}", fault.what(), withSingleSpaces(statement.text));
  }

  std::vector<uint32_t> watchedRows(const std::vector<uint32_t> &ids) const {
    std::vector<uint32_t> rows;
    for (uint32_t id : ids)
      if (plan && plan->isWatched[id])
        rows.push_back(plan->rowOf[id]);
    return rows;
  }

  const Module &module;
  const RegisterPlan *plan;
  unsigned callDepth = 0;
  bool followsLabel = false;
};

void applyDirectives(const Function &entry, Program &program) {
  uint32_t blocksPerSm = 1, registerLimit = 255;
  for (auto [name, value] : entry.directives) {
    if (name == "maxntid" || name == "reqntid")
      program.signature.maxThreads = value;
    else if (name == "minnctapersm")
      blocksPerSm = value;
    else if (name == "maxnreg")
      registerLimit = value;
    else
      fail("unknown directive .{}", name);
  }
  constexpr uint32_t registersPerSm = 65536;
  uint32_t share = registersPerSm / blocksPerSm / program.signature.maxThreads;
  program.registersPerThread = std::min(share, registerLimit) / 8 * 8;
}

} // namespace

Program decodeKernel(std::string_view ptx, std::string_view name) try {
  Module module(ptx);
  std::optional<Function> entry = module.function(name);
  if (!entry)
    fail("the module has no such entry");

  // A first pass learns what the layout of registers and shared memory needs.
  Decoder survey(module, nullptr, 0);
  survey.decodeEntry(*entry);
  RegisterPlan plan =
      planRegisters(survey.uses, survey.symbols.rowsOfRegisters());

  Decoder decoder(module, &plan, survey.symbols.endOfStaticShared());
  decoder.decodeEntry(*entry);
  decoder.program.name = name;
  decoder.program.registerRows = plan.rows;
  applyDirectives(*entry, decoder.program);
  return std::move(decoder.program);
} catch (const Fault &fault) {
  fail("{}, in kernel {}", fault.what(), name);
}

} // namespace emulator::ptx
