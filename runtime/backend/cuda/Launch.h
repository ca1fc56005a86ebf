// Collects the CUDA launches that one of a plan's launches is made of.

#ifndef SPRUN_BACKEND_CUDA_LAUNCH_H
#define SPRUN_BACKEND_CUDA_LAUNCH_H

#include "backend/Tensor.h"

#include <cuda_runtime_api.h>

namespace sprun::cuda {

struct Grid {
  int64_t blocks;
  dim3 threads;
  size_t sharedBytes = 0;
};

/// The most that a block can have on the current GPU, in bytes.
size_t findSharedMemoryLimit();

class Launcher {
public:
  Launcher(std::string name, Target target, int multiprocessors,
           cudaStream_t stream)
      : target(target), multiprocessors(multiprocessors), name(std::move(name)),
        stream(stream) {}

  /// Every kernel has a single parameter, a struct.
  template <typename Arguments>
  void add(void (*kernel)(Arguments), Grid grid,
           const std::type_identity_t<Arguments> &arguments) {
    addErased(reinterpret_cast<const void *>(kernel), grid,
              std::as_bytes(std::span(&arguments, 1)));
  }
  /// For a kernel with no type here. `arguments` is its one parameter.
  void addErased(const void *kernel, Grid grid,
                 std::span<const std::byte> arguments);
  void addClear(void *memory, size_t bytes);
  /// Refuses a call that is valid, but that this backend cannot run.
  void require(bool holds, std::string_view need) const;

  Task finish() &&;

  const Target target;
  const int multiprocessors;

private:
  std::string name;
  cudaStream_t stream;
  std::vector<Task> launches;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_LAUNCH_H
