#include "host/cudart/Entry.h"
#include "host/cudart/Functions.h"
#include "host/gpu/Memory.h"
#include "host/gpu/Stream.h"

#include <cstring>
#include <fmt/ranges.h>

using namespace emulator;

static void checkLimits(const Function &function, const Launch &launch) {
  for (int axis = 0; axis < 3; ++axis)
    require(launch.grid[axis] >= 1 && launch.grid[axis] <= maxGrid[axis] &&
                launch.block[axis] >= 1 && launch.block[axis] <= maxBlock[axis],
            cudaErrorInvalidConfiguration,
            "no GPU runs {} on a grid of {} with blocks of {}", function.name(),
            launch.grid, launch.block);
  unsigned threads = launch.block[0] * launch.block[1] * launch.block[2];
  unsigned maxThreads = function.kernel->signature().maxThreads;
  require(threads <= maxThreads, cudaErrorInvalidConfiguration,
          "{} takes {} threads a block at most, not {}", function.name(),
          maxThreads, threads);
  size_t limit = function.dynamicSharedLimit(currentDevice());
  require(launch.dynamicSharedBytes <= limit, cudaErrorInvalidValue,
          "{} asks for {} bytes of dynamic shared memory, but its "
          "cudaFuncAttributeMaxDynamicSharedMemorySize on this device is {}",
          function.name(), launch.dynamicSharedBytes, limit);
}

static void checkAttribute(const cudaLaunchAttribute &attribute) {
  const cudaLaunchAttributeValue &value = attribute.val;
  switch (attribute.id) {
  case cudaLaunchAttributeIgnore:
  case cudaLaunchAttributePriority:
    return;
  case cudaLaunchAttributeClusterDimension:
    if (value.clusterDim.x * value.clusterDim.y * value.clusterDim.z == 1)
      return;
    break;
  case cudaLaunchAttributeProgrammaticStreamSerialization:
    if (!value.programmaticStreamSerializationAllowed)
      return;
    break;
  default:
    break;
  }
  throw fault("launch attribute {} is not emulated", int(attribute.id));
}

static void launchKernel(const cudaLaunchConfig_t &config, const void *stub,
                         void **arguments) {
  const Function &function = loadFunction(stub);
  for (const auto &attribute : std::span(config.attrs, config.numAttrs))
    checkAttribute(attribute);
  Launch launch{{config.gridDim.x, config.gridDim.y, config.gridDim.z},
                {config.blockDim.x, config.blockDim.y, config.blockDim.z},
                config.dynamicSmemBytes};
  checkLimits(function, launch);
  logCall(fmt::format("{} on {} blocks", function.name(), launch.grid[0]));

  const Signature &signature = function.kernel->signature();
  launch.parameters.resize(signature.parameterBytes);
  for (auto [offset, bytes] : signature.parameters)
    std::memcpy(&launch.parameters[offset], *arguments++, bytes);
  int device = currentDevice();
  findStreamOn(device, config.stream)
      .submit({[kernel = function.kernel, launch, device] {
        kernel->run(launch, DeviceView(device));
      }});
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config,
                                const void *stub, void **arguments) {
  return runtimeCall([&] { launchKernel(*config, stub, arguments); });
}

cudaError_t cudaLaunchKernel(const void *stub, dim3 grid, dim3 block,
                             void **arguments, size_t sharedBytes,
                             cudaStream_t stream) {
  return runtimeCall([&] {
    launchKernel({grid, block, sharedBytes, stream}, stub, arguments);
  });
}

cudaError_t cudaFuncSetAttribute(const void *stub, cudaFuncAttribute attribute,
                                 int value) {
  return runtimeCall([&] {
    Function &function = loadFunction(stub);
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
      require(value >= -1 && value <= 100, cudaErrorInvalidValue,
              "a carveout of {} is not a percentage", value);
      return;
    }
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
      throw fault("function attribute {} is not emulated", int(attribute));
    size_t limit = machine().optInSharedBytes -
                   function.kernel->signature().staticSharedBytes;
    require(value >= 0 && size_t(value) <= limit, cudaErrorInvalidValue,
            "sm_{} gives {} at most {} bytes of dynamic shared memory, not {}",
            machine().arch, function.name(), limit, value);
    function.dynamicSharedLimits[currentDevice()] = value;
  });
}

/// What only ptxas knows, such as the count of registers, is left at zero.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes,
                                  const void *stub) {
  return runtimeCall([&] {
    const Function &function = loadFunction(stub);
    *attributes = {};
    attributes->sharedSizeBytes =
        function.kernel->signature().staticSharedBytes;
    attributes->maxThreadsPerBlock = function.kernel->signature().maxThreads;
    attributes->maxDynamicSharedSizeBytes =
        function.dynamicSharedLimit(currentDevice());
    attributes->ptxVersion = function.arch;
    attributes->binaryVersion = machine().arch;
  });
}

/// nvcc turns `kernel<<<...>>>(arguments)` into a push, and then a call of the
/// stub, which pops and launches. An argument may launch a kernel too.
static std::vector<cudaLaunchConfig_t> &pushedConfigurations() {
  thread_local std::vector<cudaLaunchConfig_t> stack;
  return stack;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes,
                                     cudaStream_t stream) {
  pushedConfigurations().push_back({grid, block, sharedBytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block,
                                       size_t *sharedBytes, void *stream) {
  cudaLaunchConfig_t config = pushedConfigurations().back();
  pushedConfigurations().pop_back();
  *grid = config.gridDim;
  *block = config.blockDim;
  *sharedBytes = config.dynamicSmemBytes;
  *static_cast<cudaStream_t *>(stream) = config.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void *>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block,
                               void **arguments, size_t sharedBytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, sharedBytes, stream);
}
}
// NOLINTEND(readability-identifier-naming)
