#include "host/gpu/Machine.h"

#include "host/Settings.h"
#include "host/gpu/Call.h"

#include <algorithm>
#include <numeric>
#include <sstream>

namespace emulator {

static int64_t readSetting(const char *variable) {
  const char *value = std::getenv(variable);
  if (!value)
    throw fault("{} is not set: run this through sp-emulate", variable);
  return std::strtoll(value, nullptr, 10);
}

/// The list ends before an entry that names no device; a repeat voids it.
static std::vector<int> listVisibleSlots(int devices) {
  std::vector<int> slots;
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!visible) {
    slots.resize(devices);
    std::iota(slots.begin(), slots.end(), 0);
    return slots;
  }
  std::istringstream list(visible);
  for (int slot = 0; list >> slot && slot >= 0 && slot < devices;
       list.ignore()) {
    if (std::ranges::count(slots, slot))
      return {};
    slots.push_back(slot);
  }
  return slots;
}

Machine::Machine()
    : arch(readSetting(archVariable)),
      driverVersion(readSetting(driverVariable)),
      memoryBytes(readSetting(memoryVariable)),
      slots(listVisibleSlots(readSetting(devicesVariable))) {
  bool turing = arch == 75;
  optInSharedBytes = (turing ? 64 : arch == 80 ? 163 : 227) << 10;
  reservedSharedBytes = turing ? 0 : 1024;
  threadsPerMultiprocessor = turing ? 1024 : 2048;
  blocksPerMultiprocessor = turing ? 16 : 32;
}

const Machine &machine() { return immortal<Machine>(); }

void requireWorkingMachine() {
  throwIfFaulted();
  // A runtime works with any driver of its own major version, or a later one.
  require(machine().driverVersion / 1000 >= CUDART_VERSION / 1000,
          cudaErrorInsufficientDriver, "");
  require(!machine().slots.empty(), cudaErrorNoDevice, "");
}

void requireDevice(int device) {
  require(device >= 0 && size_t(device) < machine().slots.size(),
          cudaErrorInvalidDevice, "");
}

int &currentDevice() {
  thread_local int device = 0;
  return device;
}

} // namespace emulator
