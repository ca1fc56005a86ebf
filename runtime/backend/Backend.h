// A device: its memory, streams, kernels and collectives.

#ifndef SPRUN_BACKEND_BACKEND_H
#define SPRUN_BACKEND_BACKEND_H

#include "backend/Tensor.h"
#include "plan/Reserve.h"
#include "schema/kernels/AnyKernel.h"
#include "world/Host.h"

namespace sprun {

/// A launch that has passed its checks, such as `kernels::Matmul<Tensor>`.
using KernelCall = kernels::AnyKernel<Tensor>;

/// What a generated kernel's code takes: those of its reads, then its writes.
inline std::vector<std::byte *>
listAddresses(const kernels::Generated<Tensor> &call) {
  std::vector<std::byte *> addresses;
  kernels::forEachOperand(call, [&](const auto &, const Tensor &operand) {
    if (operand)
      addresses.push_back(operand.data);
  });
  return addresses;
}

struct CollectiveCall {
  CollectiveKind kind;
  /// The ranks that take part, in the order of their blocks.
  std::vector<int> group;
  /// They do not overlap, except in three cases that work in place: an
  /// all-reduce may have the same memory on both sides, an all-gather may send
  /// the rank's own block of `receive`, and a reduce-scatter may receive into
  /// the rank's own block of `send`.
  Tensor send, receive;
  /// Names the collective and its layer, for errors.
  std::string purpose;
};

/// One side is device memory, and the other is from `allocateOnHost`.
struct TransferCall {
  std::byte *to;
  const std::byte *from;
  int64_t bytes;
};

/// Where a GPU's memory has gone, in bytes.
struct DeviceMemory {
  /// With whatever other processes hold.
  int64_t driver() const { return total - free - allocated - nccl; }

  int64_t total, free;
  /// What `allocate` and `connect` took.
  int64_t allocated = 0, nccl = 0;
};

/// Work is queued on streams, and may run at any time up to the next
/// `synchronize`. Work on one stream runs in order; only events order two.
class Backend {
public:
  virtual ~Backend() = default;

  /// Device memory, which is freed with the backend.
  virtual std::byte *allocate(int64_t bytes) = 0;
  /// Host memory that the device can copy to and from while it computes.
  virtual std::byte *allocateOnHost(int64_t bytes) = 0;
  /// Nothing for a device whose memory is the host's.
  virtual std::optional<DeviceMemory> measureMemory() const { return {}; }

  /// The members of each group call this together, before they prepare its
  /// collectives. With the copy engines they call it again after `allocate`,
  /// to share that memory.
  virtual void connect(std::span<const CollectiveGroup> groups) {}

  /// Makes a plan's generated kernels ready to be prepared, and runs none. The
  /// plan must outlive the backend.
  virtual void loadCode(const Plan &plan) = 0;
  virtual Task prepare(const KernelCall &call, Stream stream) = 0;
  /// How many values of the call's `algorithm`, from 0 on, compute it in
  /// different ways.
  virtual int64_t countAlgorithms(const KernelCall &call) { return 1; }
  /// As `prepare`, but leaves part of the device to a collective that runs
  /// meanwhile.
  virtual Task prepareBesideCollective(const KernelCall &call, Stream stream) {
    return prepare(call, stream);
  }
  virtual Task prepare(CollectiveCall call, Stream stream) = 0;
  virtual Task prepare(TransferCall call, Stream stream) = 0;
  /// One task that queues all these launches with less overhead, such as a CUDA
  /// graph. It is empty if the backend has no such thing.
  virtual Task combine(std::span<const Task> launches, Stream stream) {
    return {};
  }

  virtual void record(uint32_t event, Stream stream) = 0;
  /// Waits for the latest `record` of the event.
  virtual void wait(uint32_t event, Stream stream) = 0;

  /// `from` may be reused as soon as this returns.
  virtual void upload(std::byte *to, std::span<const std::byte> from,
                      Stream stream) = 0;
  /// `to` is filled by the next `synchronize`.
  virtual void download(std::span<std::byte> to, const std::byte *from,
                        Stream stream) = 0;

  virtual void synchronize() = 0;
  /// Waits for the kernels that were queued before the previous `catchUp`. That
  /// limits how far the host runs ahead, without leaving the device idle.
  virtual void catchUp() {}

  /// Records the time at which the stream reaches this point.
  virtual void stamp(Stream stream) = 0;
  /// After `synchronize`: each stamp since the last call, in seconds from the
  /// first.
  virtual std::vector<double> takeStamps() = 0;

  /// Names the work that is queued up to `closeRange`, for a profiler.
  virtual void openRange(const std::string &name) {}
  virtual void closeRange() {}

  /// Dense bf16 operations per second, or 0 if that is not known.
  virtual double peakRate() const { return 0; }
  /// For messages: "4 threads", or a GPU's name.
  virtual std::string describe() const = 0;
  /// A unique id for a device that ranks cannot share, or else an empty string.
  virtual std::string identify() const { return {}; }
};

struct BackendOptions {
  Target target;
  World &world;
  HostShare share;
  /// Whether a GPU's copy engines carry all-gathers and all-to-alls.
  bool usesCopyEngines = false;
};

/// Loads the module that runs plans for the target, and opens a device.
std::unique_ptr<Backend> loadBackend(const BackendOptions &options);

} // namespace sprun

#endif // SPRUN_BACKEND_BACKEND_H
