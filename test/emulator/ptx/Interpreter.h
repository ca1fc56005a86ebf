// The emulated GPU's processor: it runs the PTX of a launch to its end.

#ifndef SPCC_TEST_EMULATOR_PTX_INTERPRETER_H
#define SPCC_TEST_EMULATOR_PTX_INTERPRETER_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

/// Something that a GPU would refuse, hang on, or get silently wrong.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A device address is the host address of the same bytes.
class GlobalMemory {
public:
  virtual ~GlobalMemory() = default;
  /// The allocation that holds `address`, or an empty span.
  virtual std::span<std::byte> find(uint64_t address) const = 0;
};

using Extents = std::array<uint32_t, 3>;

struct Launch {
  Extents grid, block;
  size_t dynamicSharedBytes = 0;
  /// Laid out as the kernel's signature says.
  std::vector<std::byte> parameters;
};

struct Signature {
  struct Parameter {
    size_t offset, bytes;
  };
  std::vector<Parameter> parameters;
  size_t parameterBytes = 0, staticSharedBytes = 0;
  /// From `.maxntid` or `.reqntid`.
  uint32_t maxThreads = 1024;
};

class Kernel {
public:
  virtual ~Kernel() = default;
  virtual const Signature &signature() const = 0;
  /// Throws a Fault that names the kernel, block, thread and instruction.
  virtual void run(const Launch &launch, const GlobalMemory &memory) const = 0;
};

/// Decodes the entry `name` of a PTX module, and no other. Throws a Fault on
/// any form that the interpreter does not know.
std::unique_ptr<Kernel> loadKernel(std::string_view ptx, std::string_view name);

/// What the emulated cuTensorMapEncodeTiled keeps in a CUtensorMap's 128 bytes.
struct TensorMap {
  static constexpr uint32_t tag = 0x50414D54;

  uint32_t magic = tag;
  uint8_t rank = 0, elementBytes = 0;
  /// 0, 32, 64 or 128.
  uint8_t swizzleBytes = 0;
  /// A CUtensorMapDataType.
  uint8_t dataType = 0;
  /// CuTe clears a bit of the second word, to get round a fault of drivers.
  uint64_t unused = 0;
  uint64_t address = 0;
  /// The fastest dimension first. Its stride is `elementBytes`.
  std::array<uint64_t, 5> extents{}, strideBytes{};
  std::array<uint32_t, 5> box{};
};

static_assert(sizeof(TensorMap) <= 128);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_PTX_INTERPRETER_H
