#include "machine/Transfer.h"

#include "machine/SharedMemory.h"

#include <cstring>

namespace emulator::ptx {

constexpr uint32_t chunkBytes = SharedMemory::chunkBytes;

size_t Transfer::sharedBytes() const { return pieces.size() * chunkBytes; }

void Transfer::load(SharedMemory &memory) const {
  for (const Piece &piece : pieces) {
    std::byte *chunk = memory.at(piece.shared, chunkBytes);
    copyAndPad(chunk, chunkBytes, piece.global, piece.bytes);
  }
}

void Transfer::stage(SharedMemory &memory) {
  staged.resize(sharedBytes());
  for (size_t index = 0; index < pieces.size(); ++index)
    std::memcpy(&staged[index * chunkBytes],
                memory.at(pieces[index].shared, chunkBytes), chunkBytes);
}

void Transfer::store() const {
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Piece &piece = pieces[index];
    const std::byte *chunk = &staged[index * chunkBytes];
    if (operation == Operation::Copy) {
      std::copy_n(chunk, piece.bytes, piece.global);
      continue;
    }
    for (size_t offset = 0; offset < piece.bytes; offset += sizeof(float)) {
      float addend = 0;
      std::memcpy(&addend, chunk + offset, sizeof addend);
      *reinterpret_cast<float *>(piece.global + offset) += addend;
    }
  }
}

} // namespace emulator::ptx
