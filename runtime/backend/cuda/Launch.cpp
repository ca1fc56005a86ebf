#include "backend/cuda/Launch.h"

#include "backend/cuda/Check.h"
#include "support/Text.h"

namespace sprun::cuda {

/// A kernel must ask for more shared memory than this.
constexpr size_t defaultSharedBytes = 48 << 10;

size_t findSharedMemoryLimit() {
  int device = 0, limit = 0;
  check(cudaGetDevice(&device), "asking for shared memory");
  check(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                               device),
        "asking for shared memory");
  return limit;
}

/// Asks for all that the GPU has, so that no call lowers another's limit.
static void allowSharedMemory(const void *kernel, size_t staticBytes,
                              size_t bytes, const std::string &name) {
  auto limit = static_cast<int>(findSharedMemoryLimit() - staticBytes);
  if (std::cmp_greater(bytes, limit))
    throw badInput("{} needs {} of shared memory at these sizes, and this GPU "
                   "has {}",
                   name, formatBytes(static_cast<int64_t>(bytes)),
                   formatBytes(limit));
  check(cudaFuncSetAttribute(
            kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
        name);
}

void Launcher::addErased(const void *kernel, Grid grid,
                         std::span<const std::byte> arguments) {
  require(grid.blocks <= INT32_MAX, "smaller tensors");
  // This also loads the kernel, which at its first launch could wait for the
  // whole GPU.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), name);
  if (attributes.sharedSizeBytes + grid.sharedBytes > defaultSharedBytes)
    allowSharedMemory(kernel, attributes.sharedSizeBytes, grid.sharedBytes,
                      name);
  launches.emplace_back([kernel, grid, stream = stream, name = name,
                         bytes = std::vector(arguments.begin(),
                                             arguments.end())]() mutable {
    void *parameter = bytes.data();
    check(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(grid.blocks)),
                           grid.threads, &parameter, grid.sharedBytes, stream),
          name);
  });
}

void Launcher::addClear(void *memory, size_t bytes) {
  launches.emplace_back([memory, bytes, stream = stream, name = name] {
    check(cudaMemsetAsync(memory, 0, bytes, stream), name);
  });
}

void Launcher::require(bool holds, std::string_view need) const {
  if (!holds)
    throw badInput("on a GPU, {} needs {}", name, need);
}

Task Launcher::finish() && {
  return [launches = std::move(launches)] {
    for (const Task &launch : launches)
      launch();
  };
}

} // namespace sprun::cuda
