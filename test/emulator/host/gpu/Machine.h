// The emulated GPUs, as this process sees them.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_MACHINE_H
#define SPCC_TEST_EMULATOR_HOST_GPU_MACHINE_H

#include <cstddef>
#include <vector>

namespace emulator {

constexpr int multiprocessors = 4;
constexpr unsigned maxThreadsPerBlock = 1024;
constexpr unsigned maxBlock[] = {1024, 1024, 64};
constexpr unsigned maxGrid[] = {0x7fffffff, 65535, 65535};
constexpr size_t maxPitch = 0x7fffffff;
/// What a block may use without opting in to more.
constexpr size_t defaultSharedBytes = 48 << 10;

struct Machine {
  Machine();

  /// 90 for sm_90.
  int arch;
  int driverVersion;
  size_t memoryBytes;
  size_t optInSharedBytes, reservedSharedBytes;
  int threadsPerMultiprocessor, blocksPerMultiprocessor;
  /// For each device that CUDA_VISIBLE_DEVICES leaves, its place in the host.
  std::vector<int> slots;

  size_t sharedBytesPerMultiprocessor() const {
    return optInSharedBytes + reservedSharedBytes;
  }
};

const Machine &machine();

/// Refuses without a driver or a device, or after a Fault.
void requireWorkingMachine();
void requireDevice(int device);

/// Each thread has its own.
int &currentDevice();

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_MACHINE_H
