// The kernels that the code from nvcc registers as a program or module loads,
// and those of libraries that are loaded as PTX.

#ifndef SPCC_TEST_EMULATOR_HOST_CUDART_FUNCTIONS_H
#define SPCC_TEST_EMULATOR_HOST_CUDART_FUNCTIONS_H

#include "ptx/Interpreter.h"

#include <map>

namespace emulator {

struct Function {
  /// The fat binary or the library that it is in.
  const void *owner;
  std::string symbol;
  /// A library's one module, or empty for a fat binary.
  std::string_view ptx;
  /// Decoded at first use.
  std::shared_ptr<const Kernel> kernel;
  /// Of the PTX that `kernel` came from.
  int arch = 0;
  /// By device, where cudaFuncSetAttribute has set one.
  std::map<int, size_t> dynamicSharedLimits;

  std::string name() const;
  size_t dynamicSharedLimit(int device) const;
};

/// Finds a kernel by the address of its host stub or by its handle, and decodes
/// it.
Function &loadFunction(const void *stub);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_CUDART_FUNCTIONS_H
