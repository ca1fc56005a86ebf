#include "host/cudart/Entry.h"
#include "host/gpu/Memory.h"
#include "host/gpu/Stream.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

using namespace emulator;

/// Pinned pages come from the NUMA node that the thread's policy names.
static const char *describeMemoryPolicy() {
  int policy = MPOL_DEFAULT;
  if (::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0)
    return "unknown";
  return policy == MPOL_PREFERRED ? "preferred" : "other";
}

static void *allocateOutsideCapture(size_t bytes, int owner) {
  requireNoCapture();
  return bytes == 0 ? nullptr : allocate(bytes, owner);
}

static void releaseAfterWork(void *start, bool pinned) {
  requireNoCapture();
  if (!start)
    return;
  const Allocation *allocation = findAllocation(start);
  require(allocation && allocation->bytes.data() == start &&
              (allocation->owner == pinnedHost) == pinned,
          cudaErrorInvalidValue, "{} is not the start of {} allocation", start,
          pinned ? "a pinned" : "a device");
  finish(allWorkOf(pinned ? currentDevice() : allocation->owner));
  release(*allocation);
}

cudaError_t cudaMalloc(void **start, size_t bytes) {
  return runtimeCall(
      [&] { *start = allocateOutsideCapture(bytes, currentDevice()); });
}

cudaError_t cudaMallocHost(void **start, size_t bytes) {
  return cudaHostAlloc(start, bytes, cudaHostAllocDefault);
}

/// With unified addresses, all pinned memory is portable and mapped.
cudaError_t cudaHostAlloc(void **start, size_t bytes, unsigned flags) {
  return runtimeCall([&] {
    unsigned known = cudaHostAllocPortable | cudaHostAllocMapped |
                     cudaHostAllocWriteCombined;
    require(!(flags & ~known), cudaErrorInvalidValue, "unknown flags");
    logCall(
        fmt::format("cudaHostAlloc with policy {}", describeMemoryPolicy()));
    *start = allocateOutsideCapture(bytes, pinnedHost);
  });
}

cudaError_t cudaFree(void *start) {
  return runtimeCall([&] { releaseAfterWork(start, /*pinned=*/false); });
}

cudaError_t cudaFreeHost(void *start) {
  return runtimeCall([&] { releaseAfterWork(start, /*pinned=*/true); });
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  return runtimeCall([&] {
    *total = machine().memoryBytes;
    *free = freeBytes(currentDevice());
  });
}
