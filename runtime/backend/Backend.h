// A device: its memory, streams, kernels and collectives.

#ifndef SPRUN_BACKEND_BACKEND_H
#define SPRUN_BACKEND_BACKEND_H

#include "plan/Plan.h"
#include "world/World.h"

#include <map>

namespace sprun {

/// A view, at its address on this rank's device.
struct Tensor {
  std::byte *data = nullptr;
  DType dtype = DType::F32;
  Shape shape, strides;

  /// False for an optional argument that was left out.
  explicit operator bool() const { return data != nullptr; }

  /// The address at these indices of the leading dimensions.
  template <typename Element, typename... Indices>
  Element *at(Indices... indices) const {
    int64_t offset = 0;
    size_t dim = 0;
    ((offset += indices * strides[dim++]), ...);
    return reinterpret_cast<Element *>(data) + offset;
  }
};

/// A launch that fits its signature in plan/KernelSignatures.cpp.
struct KernelCall {
  std::string kernel;
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, double, std::less<>> scalars;

  const Tensor &operator[](std::string_view name) const {
    static const Tensor absent;
    auto found = tensors.find(name);
    return found == tensors.end() ? absent : found->second;
  }
  double scalar(std::string_view name) const {
    return scalars.find(name)->second;
  }
};

struct CollectiveCall {
  CollectiveKind kind;
  /// The ranks that take part, in the order of their blocks.
  std::vector<int> group;
  /// Only an all-reduce may have the same memory on both sides.
  Tensor send, receive;
  /// Names the collective and its layer, for errors.
  std::string purpose;
};

/// Puts prepared work on its stream, and allocates nothing.
using Task = std::function<void()>;

/// Work is queued on streams, and may run at any time up to the next
/// `synchronize`. Work on one stream runs in order; only events order two.
class Backend {
public:
  virtual ~Backend() = default;

  /// Device memory, which lasts as long as the backend.
  virtual std::byte *allocate(int64_t bytes) = 0;

  virtual Task prepare(KernelCall call, Stream stream) = 0;
  virtual Task prepare(CollectiveCall call, Stream stream) = 0;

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
};

struct BackendOptions {
  World &world;
  int threads;
};

/// Loads the module that runs plans for `target`.
std::unique_ptr<Backend> loadBackend(std::string_view target,
                                     const BackendOptions &options);

} // namespace sprun

#endif // SPRUN_BACKEND_BACKEND_H
