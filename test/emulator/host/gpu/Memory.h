// Device memory and pinned host memory. Both start as NaN.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_MEMORY_H
#define SPCC_TEST_EMULATOR_HOST_GPU_MEMORY_H

#include "ptx/Interpreter.h"

namespace emulator {

/// Owns pinned memory, where a device owns the rest.
constexpr int pinnedHost = -1;
/// A NaN as f32 or bf16, and -1 as an integer.
constexpr int poisonByte = 0xff;

struct Allocation {
  std::span<std::byte> bytes;
  int owner;

  bool holds(const void *start, size_t count) const;
};

void *allocate(size_t bytes, int owner);
void release(const Allocation &allocation);
/// Memory that a library holds, and no program sees. A negative count frees it.
void setAside(int device, int64_t bytes);
size_t freeBytes(int device);

/// Null for pageable memory.
const Allocation *findAllocation(const void *address);

/// Faults unless the range lies in one allocation that `device` can reach.
void checkAccess(int device, const void *start, size_t bytes,
                 std::string_view what);

bool overlap(const void *first, size_t firstBytes, const void *second,
             size_t secondBytes);

inline bool isAligned(const void *address, size_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

/// What a kernel reaches: its device's memory, and pinned memory.
class DeviceView : public GlobalMemory {
public:
  explicit DeviceView(int device) : device(device) {}
  std::span<std::byte> find(uint64_t address) const override;

private:
  int device;
};

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_MEMORY_H
