#include "backend/cuda/CopyEngines.h"

#include "backend/cuda/NcclSettings.h"

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)
// The library that is loaded may be older than its header.
#pragma weak ncclAlltoAll
#pragma weak ncclCommWindowDeregister
#pragma weak ncclCommWindowRegister
#endif

namespace sprun::cuda::copy_engines {

void require() {
  constexpr int leastNccl = NCCL_VERSION(2, 28, 0), leastDriver = 12050;
  for (auto [version, verb] : {std::pair(NCCL_VERSION_CODE, "was built with"),
                               std::pair(findNcclVersion(), "has loaded")})
    if (version < leastNccl)
      throw badInput("--copy-engines needs NCCL 2.28 or newer, and this sprun "
                     "{} {}.{}",
                     verb, version / 10000, version / 100 % 100);
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  if (driver < leastDriver)
    throw badInput("--copy-engines needs a driver for CUDA 12.5 or newer");
  if (std::optional<std::string> policy = findNcclText("NCCL_CTA_POLICY");
      policy && policy != "2" && policy != "ZERO")
    throw badInput("with NCCL_CTA_POLICY at any value but 2, NCCL would ignore "
                   "--copy-engines. Unset it.");
  for (const char *name : {"NCCL_WIN_ENABLE", "NCCL_CUMEM_ENABLE"})
    if (findNcclSetting(name) == 0)
      throw badInput(
          "with {} at 0, NCCL would ignore --copy-engines. Unset it.", name);
}

void requireForGroup(int size) {
  // NVIDIA/nccl#2290: a pair signals through multicast that nothing has set up.
  int version = findNcclVersion();
  if (size == 2 && version > NCCL_VERSION(2, 29, 3) &&
      version < NCCL_VERSION(2, 31, 2) &&
      findNcclSetting("NCCL_NVLS_ENABLE") != 0)
    throw badInput("--copy-engines can hang in NCCL {}.{}.{} on a group of two "
                   "ranks, which this mesh has. Use NCCL 2.31.2 or newer, or "
                   "set NCCL_NVLS_ENABLE to 0.",
                   version / 10000, version / 100 % 100, version % 100);
}

Memory allocate(int64_t bytes) {
  void *memory = nullptr;
  checkNccl(ncclMemAlloc(&memory, bytes), "allocating the arena");
  return Memory(memory);
}

ncclResult_t release(void *memory) {
  // cudaFree waits for the GPU by itself, and this need not.
  static_cast<void>(cudaDeviceSynchronize());
  return ncclMemFree(memory);
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 28, 0)

void configure(ncclConfig_t &config) {
  config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
}

void *openWindow(ncclComm_t communicator, std::span<std::byte> memory,
                 std::string_view purpose) {
  ncclWindow_t window = nullptr;
  checkNccl(ncclCommWindowRegister(communicator, memory.data(), memory.size(),
                                   &window, NCCL_WIN_COLL_SYMMETRIC),
            purpose);
  // NCCL calls that a success, and would then use multiprocessors. 2.28 gives a
  // handle even so, and cannot be told from one that works.
  if (!window)
    throw badInput("--copy-engines: NCCL cannot map the memory of this node's "
                   "GPUs into each other. That needs peer access between all "
                   "of them.");
  return window;
}

void closeWindow(ncclComm_t communicator, void *window) {
  static_cast<void>(ncclCommWindowDeregister(
      communicator, static_cast<ncclWindow_t>(window)));
}

void enqueue(const CollectiveCall &call, ncclComm_t communicator,
             cudaStream_t stream) {
  if (call.kind != CollectiveKind::AllToAll)
    return cuda::enqueue(call, communicator, stream);
  checkNccl(ncclAlltoAll(call.send.data, call.receive.data,
                         elementCount(call.send.shape) / std::ssize(call.group),
                         typeOf(call.send), communicator, stream),
            call.purpose);
}

#else // `require` has thrown.

void configure(ncclConfig_t &) { std::abort(); }
void *openWindow(ncclComm_t, std::span<std::byte>, std::string_view) {
  std::abort();
}
void closeWindow(ncclComm_t, void *) { std::abort(); }
void enqueue(const CollectiveCall &, ncclComm_t, cudaStream_t) { std::abort(); }

#endif

} // namespace sprun::cuda::copy_engines
