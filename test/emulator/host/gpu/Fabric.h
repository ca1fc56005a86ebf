// The shared memory that joins all the processes under one sp-emulate.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_FABRIC_H
#define SPCC_TEST_EMULATOR_HOST_GPU_FABRIC_H

#include <cstddef>
#include <cstdint>
#include <span>

namespace emulator {

/// Each device of each process has a port, with a buffer that all can read.
constexpr int maxPorts = 4000;

/// Holding one of these keeps other processes out. `stateLock` does that for
/// other threads.
class Fabric {
public:
  Fabric();
  Fabric(const Fabric &) = delete;
  ~Fabric();

  /// Starts as zeros.
  template <typename Tables>
  Tables &tables() const {
    static_assert(sizeof(Tables) <= tableBytes);
    return *static_cast<Tables *>(tableAddress());
  }

  int openPort();
  int portCount() const;
  /// False once the process that opened it has ended.
  bool isAlive(int port) const;

  void write(int port, size_t offset, std::span<const std::byte> from);
  void read(int port, size_t offset, std::span<std::byte> to) const;

  void announceChange() { changed = true; }
  /// Sleeps until there is a change that this thread has not seen, or for a few
  /// milliseconds. Gives up `stateLock` meanwhile.
  static void awaitChange();

private:
  static constexpr size_t tableBytes = 256 << 20;
  struct Mapping;
  void *tableAddress() const;

  Mapping &mapping;
  bool changed = false;
};

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_FABRIC_H
