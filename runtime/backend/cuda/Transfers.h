// Copies between the host and the GPU. They go through pinned buffers, since a
// copy of pageable memory may wait for the stream.

#ifndef SPRUN_BACKEND_CUDA_TRANSFERS_H
#define SPRUN_BACKEND_CUDA_TRANSFERS_H

#include "backend/cuda/Collectives.h"

#include <array>

namespace sprun::cuda {

class Transfers {
public:
  explicit Transfers(Collectives &collectives) : collectives(collectives) {}

  void upload(std::byte *to, std::span<const std::byte> from,
              cudaStream_t stream);
  void download(std::span<std::byte> to, const std::byte *from,
                cudaStream_t stream);
  /// Waits for every copy, and delivers the downloads.
  void finish();

private:
  struct Slot {
    std::span<std::byte> memory;
    Event copied = makeEvent();
    /// Where a download goes once it is here.
    std::span<std::byte> destination;
  };

  Slot &takeSlot(size_t bytes);
  void finish(Slot &slot);

  Collectives &collectives;
  std::array<Slot, 4> slots;
  size_t taken = 0;
  /// Outgrown buffers are kept, since freeing one waits for the whole GPU.
  std::vector<Owned<void *, cudaFreeHost>> buffers;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_TRANSFERS_H
