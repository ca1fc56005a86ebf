#include "backend/cuda/Gpu.h"

#include "backend/cuda/Check.h"
#include "support/Hash.h"
#include "support/Text.h"

#include <cstdlib>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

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

int countDevices(const BackendOptions &options) {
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
  return count;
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

/// Copies to pinned memory on another NUMA node cross the link between the
/// sockets. A policy that the job was started with stays. If any of this fails,
/// those copies are only slower.
void preferNearbyMemory(int device) {
  constexpr int bits = 64;
  int node = -1, policy = MPOL_DEFAULT;
  if (cudaDeviceGetAttribute(&node, cudaDevAttrHostNumaId, device) !=
      cudaSuccess)
    static_cast<void>(cudaGetLastError());
  ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL);
  if (node < 0 || node >= bits || policy != MPOL_DEFAULT)
    return;
  uint64_t nodes = uint64_t{1} << node;
  ::syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, bits + 1UL);
}

} // namespace

Gpu takeGpu(const BackendOptions &options) {
  checkDriver(options.target);
  // A launcher may show each rank a single GPU of its own.
  bool seesOne = countDevices(options) == 1;
  int index = seesOne ? 0 : options.share.localRank;
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, index), "describing the GPU");
  checkArchitecture(device, options.target);
  check(cudaSetDevice(index), "taking the GPU");
  preferNearbyMemory(index);
  const char *host = std::getenv("NCCL_HOSTID");
  std::string_view uuid(device.uuid.bytes, sizeof device.uuid.bytes);
  return {device.name, fmt::format("{} {}", hashBytes(uuid), host ? host : ""),
          index, device.multiProcessorCount,
          seesOne && options.share.ranks > 1};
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

DeviceMemory askForMemory() {
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for free memory");
  return {static_cast<int64_t>(total), static_cast<int64_t>(free)};
}

void checkFreeMemory(const Gpu &gpu, int64_t bytes) {
  if (DeviceMemory memory = askForMemory(); bytes > memory.free)
    throw badInput(
        "the job needs {} more on each GPU, and {} has {} free of {}. "
        "Another process may be using it.",
        formatBytes(bytes), gpu.name, formatBytes(memory.free),
        formatBytes(memory.total));
}

} // namespace sprun::cuda
