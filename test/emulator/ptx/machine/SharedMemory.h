// A block's shared memory, which refuses accesses that nothing puts in order.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_SHAREDMEMORY_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_SHAREDMEMORY_H

#include "Program.h"
#include "machine/History.h"

#include <cstring>

namespace emulator::ptx {

struct Access {
  Use use;
  /// It has happened for whoever knows this epoch of this agent.
  Agent agent;
  Epoch epoch;
  /// Who starts it, and what they know.
  Agent warp;
  Mask lanes;
  const Clock &clock;
  uint32_t pc;
};

class SharedMemory {
public:
  /// No access is larger or crosses a multiple of this.
  static constexpr uint32_t chunkBytes = 16;

  SharedMemory(const Program &program, size_t dynamicBytes);

  /// Fills it with poison and forgets all accesses.
  void reset();

  /// Checks bounds, alignment and order, and remembers the access.
  std::byte *access(const Access &access, uint32_t address, uint32_t bytes);
  /// Reads eight chunks, and checks them in the same way.
  Row readMatrix(const Access &access, const std::array<uint32_t, 8> &rows);
  /// Checks bounds and alignment alone.
  std::byte *at(uint32_t address, uint32_t bytes) {
    if (address < firstSharedAddress ||
        size_t{address} + bytes > contents.size() || address & (bytes - 1))
      reportAddress(address, bytes);
    return &contents[address];
  }
  /// Turns a write that was in flight into one made at `epoch`.
  void land(uint32_t address, uint32_t bytes, Epoch epoch);

private:
  [[noreturn]] void reportAddress(uint32_t address, uint32_t bytes) const;
  void track(const Access &access, uint32_t address, uint32_t bytes);
  void check(const Access &access, const Record &earlier,
             uint32_t address) const;
  [[noreturn]] void report(const Access &access, const Record &earlier,
                           uint32_t address, bool isOrdered) const;

  const Program &program;
  std::vector<std::byte> contents;
  std::vector<History> histories;
};

/// What the source lacks becomes zeros.
inline void copyAndPad(std::byte *target, uint32_t targetBytes,
                       const std::byte *source, uint32_t sourceBytes) {
  // A constant size makes the usual case one move.
  if (sourceBytes == SharedMemory::chunkBytes)
    std::memcpy(target, source, SharedMemory::chunkBytes);
  else
    std::fill(std::copy_n(source, sourceBytes, target), target + targetBytes,
              std::byte{0});
}

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_SHAREDMEMORY_H
