// Copies and memsets. Which of them keep the host waiting is in the runtime
// manual, under "API synchronization behavior".

#include "host/cudart/Entry.h"
#include "host/gpu/Memory.h"
#include "host/gpu/Stream.h"

#include <cstring>

using namespace emulator;

namespace {

/// The rows on one side of a copy.
struct Rows {
  Rows(const void *address, size_t pitch, size_t width, size_t height)
      : start(static_cast<std::byte *>(const_cast<void *>(address))),
        pitch(pitch), width(width), height(height) {
    require(height == 1 || (width <= pitch && pitch <= maxPitch),
            cudaErrorInvalidPitchValue,
            "rows of {} bytes cannot have a pitch of {}", width, pitch);
    require(address, cudaErrorInvalidValue, "an address is null");
    const Allocation *allocation = findAllocation(start);
    if (!allocation)
      return;
    require(allocation->holds(start, bytes()), cudaErrorInvalidValue,
            "the {} bytes at {} end past their allocation", bytes(), address);
    isPageable = false;
    isDevice = allocation->owner != pinnedHost;
  }

  size_t bytes() const { return (height - 1) * pitch + width; }

  /// A graph can outlive the memory that it names.
  std::byte *row(size_t index) const {
    if (index == 0 && !isPageable && !findAllocation(start))
      throw fault("a copy or memset uses {}, which was freed", fmt::ptr(start));
    return start + index * pitch;
  }

  std::byte *start;
  size_t pitch, width, height;
  bool isPageable = true, isDevice = false;
};

enum class Api { Synchronous, Asynchronous };

} // namespace

static void copyRows(const Rows &to, const Rows &from) {
  for (size_t index = 0; index < to.height; ++index) {
    if (overlap(to.row(index), to.width, from.row(index), to.width))
      throw fault("the two sides of a copy overlap");
    std::memcpy(to.row(index), from.row(index), to.width);
  }
}

static void checkDirection(const Rows &to, const Rows &from,
                           cudaMemcpyKind kind) {
  bool toDevice =
      kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  bool fromDevice =
      kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  require(kind == cudaMemcpyDefault ||
              (to.isDevice == toDevice && from.isDevice == fromDevice),
          cudaErrorInvalidValue,
          "the copy goes from {} to {} memory, which is not what its kind says",
          from.isDevice ? "device" : "host", to.isDevice ? "device" : "host");
}

static void copy(const Rows &to, const Rows &from, cudaMemcpyKind kind,
                 Stream &stream, Api api) {
  checkDirection(to, from, kind);
  bool captured = stream.captured.isActive();
  if (from.isPageable && to.isDevice && !captured) {
    // The call returns once the bytes are staged, before they arrive.
    if (api == Api::Synchronous)
      finish(stream.head());
    auto staged =
        std::make_shared<std::vector<std::byte>>(to.width * to.height);
    Rows staging(staged->data(), to.width, to.width, to.height);
    copyRows(staging, from);
    stream.submit({[to, staging, staged] { copyRows(to, staging); }});
    return;
  }
  stream.submit({[=] { copyRows(to, from); }});
  bool waits = api == Api::Synchronous
                   ? !(to.isDevice && from.isDevice)
                   : to.isPageable || !(to.isDevice || from.isDevice);
  if (waits && !captured)
    finish(stream.tail);
}

static cudaError_t copyCall(void *to, size_t toPitch, const void *from,
                            size_t fromPitch, size_t width, size_t height,
                            cudaMemcpyKind kind, cudaStream_t stream, Api api,
                            const char *call = __builtin_FUNCTION()) {
  return runtimeCall(
      [&] {
        if (width != 0 && height != 0)
          copy({to, toPitch, width, height}, {from, fromPitch, width, height},
               kind, findStream(stream), api);
      },
      call);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes,
                       cudaMemcpyKind kind) {
  return copyCall(to, bytes, from, bytes, bytes, 1, kind, nullptr,
                  Api::Synchronous);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return copyCall(to, bytes, from, bytes, bytes, 1, kind, stream,
                  Api::Asynchronous);
}

cudaError_t cudaMemcpy2D(void *to, size_t toPitch, const void *from,
                         size_t fromPitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return copyCall(to, toPitch, from, fromPitch, width, height, kind, nullptr,
                  Api::Synchronous);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t toPitch, const void *from,
                              size_t fromPitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return copyCall(to, toPitch, from, fromPitch, width, height, kind, stream,
                  Api::Asynchronous);
}

cudaError_t cudaMemset2DAsync(void *start, size_t pitch, int value,
                              size_t width, size_t height,
                              cudaStream_t stream) {
  return runtimeCall([&] {
    if (width == 0 || height == 0)
      return;
    Rows rows(start, pitch, width, height);
    require(rows.isDevice, cudaErrorInvalidValue, "{} is not device memory",
            start);
    findStream(stream).submit({[=] {
      for (size_t index = 0; index < rows.height; ++index)
        std::memset(rows.row(index), value, rows.width);
    }});
  });
}

cudaError_t cudaMemsetAsync(void *start, int value, size_t bytes,
                            cudaStream_t stream) {
  return cudaMemset2DAsync(start, bytes, value, bytes, 1, stream);
}

cudaError_t cudaMemset(void *start, int value, size_t bytes) {
  return cudaMemsetAsync(start, value, bytes, nullptr);
}
