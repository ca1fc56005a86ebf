// A decoded kernel. Launches share it and never change it.

#ifndef SPCC_TEST_EMULATOR_PTX_PROGRAM_H
#define SPCC_TEST_EMULATOR_PTX_PROGRAM_H

#include "Lanes.h"

#include <functional>

namespace emulator::ptx {

class Warp;

/// What an instruction does to the active lanes of a warp.
using Action = std::function<void(Warp &)>;

/// A row of the warp's registers, or of the program's constants.
struct Operand {
  uint32_t row : 31 = 0;
  bool isConstant : 1 = false;
};

struct Predicate {
  Operand operand;
  bool negated = false;
};

enum class Space { Generic, Global, Shared, Local, Param, Const };

/// Where the generic address space shows the others. No host pointer is there.
constexpr unsigned windowBits = 56;
constexpr uint64_t windowOf(Space space) {
  return space == Space::Shared || space == Space::Local ||
                 space == Space::Param
             ? uint64_t(space) << windowBits
             : 0;
}

/// The hardware keeps the first kilobyte of shared memory for itself.
constexpr uint32_t firstSharedAddress = 1024;

struct Address {
  Space space;
  Operand base;
  bool isWide;
  int64_t offset;
};

struct Instruction {
  Action action;
  Predicate guard;
  bool isGuarded = false;
  /// Whether its Source lists any register that a wgmma may hold.
  bool isWatched = false;
};

/// What running an instruction seldom needs.
struct Source {
  std::string text;
  bool isMove = false;
  std::vector<uint32_t> watchedReads, watchedWrites;
};

/// A read-only register such as %tid.x.
struct Special {
  uint32_t row;
  uint32_t (*value)(const Warp &, unsigned lane);
};

struct Program {
  std::string name;
  Signature signature;
  std::vector<Instruction> code;
  std::vector<Source> sources;
  /// The instruction at each label.
  std::vector<uint32_t> labels;
  std::vector<Row> constants;
  std::vector<Special> specials;
  /// The module's variables in global and constant memory.
  std::vector<std::vector<std::byte>> tables;
  uint32_t registerRows = 0, localBytes = 0;
  uint32_t dynamicSharedAddress = firstSharedAddress;
  /// What a thread starts with at most, as the kernel's launch bounds imply.
  uint32_t registersPerThread = 0;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_PROGRAM_H
