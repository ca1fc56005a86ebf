#include "host/cudart/Entry.h"
#include "host/gpu/Memory.h"
#include "host/gpu/Stream.h"

using namespace emulator;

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
    *free = *total - bytesInUse(currentDevice());
  });
}
