// A block's shared memory, which refuses accesses that nothing puts in order.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_SHAREDMEMORY_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_SHAREDMEMORY_H

#include "Program.h"
#include "machine/Clock.h"

namespace emulator::ptx {

enum class Use : uint8_t {
  Read,
  /// Volatile or atomic: such accesses may race with each other.
  StrongRead,
  /// By wgmma or a bulk copy, through the async proxy.
  AsyncRead,
  Write,
  /// A write of what is there already, which may race with other writes.
  Rewrite,
  StrongWrite,
  AsyncWrite,
};

constexpr bool isWrite(Use use) { return use >= Use::Write; }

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
  /// Checks bounds and alignment alone.
  std::byte *at(uint32_t address, uint32_t bytes);
  /// Turns a write that was in flight into one made at `epoch`.
  void land(uint32_t address, uint32_t bytes, Epoch epoch);

private:
  struct Record {
    Agent agent;
    /// One bit for each byte of the chunk.
    uint16_t bytes;
    Epoch epoch;
    Mask lanes;
    uint32_t pc : 24;
    Use use : 8;
  };
  struct History {
    std::vector<Record> writes, reads;
  };

  void check(const Access &access, const Record &earlier,
             uint32_t address) const;
  [[noreturn]] void report(const Access &access, const Record &earlier,
                           uint32_t address, bool isOrdered) const;

  const Program &program;
  std::vector<std::byte> contents;
  std::vector<History> histories;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_SHAREDMEMORY_H
