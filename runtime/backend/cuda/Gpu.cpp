#include "backend/cuda/Gpu.h"

#include "backend/cuda/Check.h"
#include "support/Hash.h"
#include "support/Text.h"

#include <cstdlib>

namespace sprun::cuda {
namespace {

void checkDriver(Target target) {
  constexpr int runtime = CUDART_VERSION;
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  if (driver == 0)
    throw badInput(
        "the plan is for {} GPUs, and this host has no NVIDIA "
        "driver. Run it on a GPU node, or compile with --target cpu.",
        nameOf(target));
  // A driver runs every minor version of its major one.
  if (driver / 1000 < runtime / 1000)
    throw badInput("the NVIDIA driver is for CUDA {}.{}, and this sprun was "
                   "built with CUDA {}. Update the driver, or build sprun with "
                   "the host's own CUDA.",
                   driver / 1000, driver % 1000 / 10, runtime / 1000);
}

/// A launcher may show each rank a single GPU of its own.
int chooseDevice(const BackendOptions &options) {
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
    throw badInput("the plan is for {} GPUs, and none is visible. Check the "
                   "job's allocation and CUDA_VISIBLE_DEVICES, or compile with "
                   "--target cpu.",
                   nameOf(options.target));
  check(status, "looking for GPUs");
  if (count > 1 && options.share.ranks > count)
    throw badInput(
        "this host has {} and {}, and each rank needs its own. Start "
        "the ranks on more hosts, or compile for a smaller --mesh.",
        formatCount(options.share.ranks, "rank"),
        formatCount(count, "visible GPU"));
  return count == 1 ? 0 : options.share.localRank;
}

void checkArchitecture(const cudaDeviceProp &device, Target target) {
  if (device.major < 8)
    throw badInput("{} is sm_{}{}, and sprun needs sm_80 (Ampere) or newer",
                   device.name, device.major, device.minor);
  if (target == Target::Sm90 && device.major != 9)
    throw badInput("the plan is for sm_90 (Hopper) alone, and {} is sm_{}{}. "
                   "Compile with --target sm_80.",
                   device.name, device.major, device.minor);
}

} // namespace

Gpu takeGpu(const BackendOptions &options) {
  checkDriver(options.target);
  int index = chooseDevice(options);
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, index), "describing the GPU");
  checkArchitecture(device, options.target);
  check(cudaSetDevice(index), "taking the GPU");
  const char *host = std::getenv("NCCL_HOSTID");
  std::string_view uuid(device.uuid.bytes, sizeof device.uuid.bytes);
  return {device.name, fmt::format("{} {}", hashBytes(uuid), host ? host : ""),
          device.multiProcessorCount};
}

double findPeakRate(const Gpu &gpu) {
  constexpr std::pair<std::string_view, double> rates[] = {
      {"H100 PCIe", 756e12}, {"H100 NVL", 835e12}, {"H200 NVL", 835e12},
      {"H100", 989e12},      {"H200", 989e12},     {"A100-", 312e12},
      {"A100 ", 312e12}};
  for (auto [name, rate] : rates)
    if (gpu.name.find(name) != std::string::npos)
      return rate;
  return 0;
}

void checkFreeMemory(const Gpu &gpu, int64_t bytes) {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for free memory");
  if (std::cmp_greater(bytes, free))
    throw badInput("the plan needs {} on each GPU, and {} has {} free of {}. "
                   "Compile for more devices, or with a smaller --seq-len or "
                   "--micro-batch.",
                   formatBytes(bytes), gpu.name,
                   formatBytes(static_cast<int64_t>(free)),
                   formatBytes(static_cast<int64_t>(total)));
}

} // namespace sprun::cuda
