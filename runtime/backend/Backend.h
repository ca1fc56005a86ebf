// A device: its memory, streams, kernels and collectives.

#ifndef SPRUN_BACKEND_BACKEND_H
#define SPRUN_BACKEND_BACKEND_H

#include "backend/KernelCall.h"
#include "schema/Target.h"
#include "world/Host.h"

namespace sprun {

struct CollectiveCall {
  CollectiveKind kind;
  /// The ranks that take part, in the order of their blocks.
  std::vector<int> group;
  /// Only an all-reduce may have the same memory on both sides.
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

/// Work is queued on streams, and may run at any time up to the next
/// `synchronize`. Work on one stream runs in order; only events order two.
class Backend {
public:
  virtual ~Backend() = default;

  /// Device memory, which lasts as long as the backend.
  virtual std::byte *allocate(int64_t bytes) = 0;
  /// The same on the host, where the device can copy beside its other work.
  virtual std::byte *allocateOnHost(int64_t bytes) = 0;

  virtual Task prepare(KernelCall call, Stream stream) = 0;
  virtual Task prepare(CollectiveCall call, Stream stream) = 0;
  virtual Task prepare(TransferCall call, Stream stream) = 0;
  /// One task that queues these prepared launches at less cost, or an empty one
  /// if there is nothing to gain.
  virtual Task combine(std::span<const Task> launches, Stream stream) {
    return {};
  }
  /// All ranks call this together, after preparing collectives and before
  /// running any.
  virtual void connect() {}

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
  /// Waits for the compute that was queued before the previous call, which
  /// bounds the host's lead and leaves the device busy.
  virtual void catchUp() {}

  /// Notes the time at which the stream reaches this point.
  virtual void stamp(Stream stream) = 0;
  /// After `synchronize`: each stamp since the last call, in seconds from the
  /// first.
  virtual std::vector<double> takeStamps() = 0;

  /// Names the work that is queued up to `closeRange`, for a profiler.
  virtual void openRange(const std::string &name) {}
  virtual void closeRange() {}

  /// Dense bf16 operations per second, or 0 if that is not known.
  virtual double peakRate() const { return 0; }
  /// For people: "4 threads", or a GPU's name.
  virtual std::string describe() const = 0;
  /// Names a device that ranks cannot share, and is otherwise empty.
  virtual std::string identify() const { return {}; }
};

struct BackendOptions {
  Target target;
  World &world;
  HostShare share;
};

/// Loads the module that runs plans for the target, and takes a device.
std::unique_ptr<Backend> loadBackend(const BackendOptions &options);

} // namespace sprun

#endif // SPRUN_BACKEND_BACKEND_H
