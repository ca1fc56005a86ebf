// A bulk copy between shared and global memory that has begun and not ended.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_TRANSFER_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_TRANSFER_H

#include "machine/Clock.h"

#include <deque>

namespace emulator::ptx {

class SharedMemory;

struct Transfer {
  /// One chunk of shared memory. Only its first `bytes` are inside the tensor.
  struct Piece {
    std::byte *global;
    uint32_t shared, bytes;
  };
  enum class Operation { Copy, AddF32 };

  std::vector<Piece> pieces;
  Operation operation = Operation::Copy;
  /// Its place in its queue: the number of a load, or the group of a store.
  Epoch epoch = 0;
  /// What a store has read from shared memory.
  std::vector<std::byte> staged;

  size_t sharedBytes() const;
  void load(SharedMemory &memory) const;
  void stage(SharedMemory &memory);
  void store() const;
};

/// The bulk stores of one thread.
struct StoreQueue {
  Agent agent = 0;
  Epoch committed = 0;
  std::deque<Transfer> unread, unwritten;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_TRANSFER_H
