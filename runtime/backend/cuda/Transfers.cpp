#include "backend/cuda/Transfers.h"

#include <bit>
#include <cstring>

namespace sprun::cuda {

/// A batch of a million tokens is one piece.
constexpr size_t pieceBytes = 64 << 20;

void Transfers::finish(Slot &slot) {
  collectives.await(slot.copied);
  std::span<std::byte> destination = std::exchange(slot.destination, {});
  std::copy_n(slot.memory.data(), destination.size(), destination.data());
}

void Transfers::finish() {
  for (Slot &slot : slots)
    finish(slot);
}

Transfers::Slot &Transfers::takeSlot(size_t bytes) {
  Slot &slot = slots[taken++ % slots.size()];
  finish(slot);
  if (slot.memory.size() < bytes) {
    size_t size = std::bit_ceil(std::max<size_t>(bytes, 1 << 16));
    void *memory = nullptr;
    check(cudaHostAlloc(&memory, size, cudaHostAllocDefault),
          "allocating pinned memory");
    buffers.emplace_back(memory);
    slot.memory = {static_cast<std::byte *>(memory), size};
  }
  return slot;
}

void Transfers::upload(std::byte *to, std::span<const std::byte> from,
                       cudaStream_t stream) {
  for (size_t start = 0; start < from.size(); start += pieceBytes) {
    size_t bytes = std::min(pieceBytes, from.size() - start);
    Slot &slot = takeSlot(bytes);
    std::memcpy(slot.memory.data(), from.data() + start, bytes);
    check(cudaMemcpyAsync(to + start, slot.memory.data(), bytes,
                          cudaMemcpyHostToDevice, stream),
          "copying to the GPU");
    record(slot.copied, stream);
  }
}

void Transfers::download(std::span<std::byte> to, const std::byte *from,
                         cudaStream_t stream) {
  for (size_t start = 0; start < to.size(); start += pieceBytes) {
    size_t bytes = std::min(pieceBytes, to.size() - start);
    Slot &slot = takeSlot(bytes);
    check(cudaMemcpyAsync(slot.memory.data(), from + start, bytes,
                          cudaMemcpyDeviceToHost, stream),
          "copying from the GPU");
    record(slot.copied, stream);
    slot.destination = to.subspan(start, bytes);
  }
}

} // namespace sprun::cuda
