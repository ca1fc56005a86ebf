// One launch: its memory, and the order in which its blocks run.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_GRID_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_GRID_H

#include "Program.h"
#include "machine/Transfer.h"

namespace emulator::ptx {

class Block;

/// The most that has happened since the scheduler last looked.
enum class Progress {
  None,
  /// Threads passed a barrier or read the same value again. They do both in
  /// loops that end, and in loops that never do.
  Doubtful,
  Real
};

class Grid {
public:
  Grid(const Program &program, const Launch &launch, const GlobalMemory &memory)
      : program(program), launch(launch), memory(memory) {}

  void run();

  /// Checks that the bytes lie in one allocation.
  std::byte *global(uint64_t address, size_t bytes, bool writes) {
    uint64_t offset = address - reinterpret_cast<uint64_t>(recent.data());
    if (offset < recent.size() && bytes <= recent.size() - offset)
      return recent.data() + offset;
    return findGlobal(address, bytes, writes);
  }

  void note(Progress step) { progress = std::max(progress, step); }

  const Program &program;
  const Launch &launch;
  /// A thread has polled memory in vain, so other blocks should have a turn.
  bool isSpinning = false;
  /// Set once nothing moves. Each thread that waits then adds its reason.
  std::vector<std::string> *deadlockReport = nullptr;
  /// Bulk stores that nobody waited for. They land when the grid ends.
  std::vector<Transfer> lateStores;

private:
  std::byte *findGlobal(uint64_t address, size_t bytes, bool writes);
  Progress takeTurn(Block &block);

  const GlobalMemory &memory;
  std::span<std::byte> recent;
  std::vector<std::span<std::byte>> allocations;
  Progress progress = Progress::None;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_GRID_H
