// The accesses to one chunk of shared memory that a later one could race with.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_HISTORY_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_HISTORY_H

#include "machine/Clock.h"

namespace emulator::ptx {

enum class Use : uint8_t {
  Read,
  /// Volatile or atomic: such accesses may race with each other.
  StrongRead,
  /// By wgmma or a bulk copy, through the async proxy.
  AsyncRead,
  Write,
  /// A write of what is there already, which may race with other writes.
  Rewrite,
  StrongWrite,
  AsyncWrite,
};

constexpr bool isWrite(Use use) { return use >= Use::Write; }

struct Record {
  Agent agent;
  /// One bit for each byte of the chunk.
  uint16_t bytes;
  Epoch epoch;
  Mask lanes;
  Use use : 8;
  uint32_t pc : 24;
};

/// Most histories are short and fit one cache line, which decides how fast
/// matrix kernels run.
class alignas(64) History {
public:
  std::span<Record> all() { return {data(), size}; }
  std::span<Record> writes() { return {data(), writeCount}; }
  std::span<Record> reads() { return all().subspan(writeCount); }

  void clear() { size = writeCount = 0; }

  void add(const Record &record) {
    if (size == capacity) {
      auto larger = std::make_unique<Record[]>(capacity *= 3);
      std::ranges::copy(all(), larger.get());
      spilled = std::move(larger);
    }
    Record *records = data();
    records[size++] = record;
    if (isWrite(record.use))
      std::swap(records[writeCount++], records[size - 1]);
  }

  /// Drops all that is known about these bytes.
  void forget(uint16_t bytes) {
    std::span<Record> before = all();
    clear();
    for (Record record : before) {
      record.bytes &= ~bytes;
      if (record.bytes) {
        before[size++] = record;
        writeCount += isWrite(record.use);
      }
    }
  }

private:
  Record *data() { return spilled ? spilled.get() : first.data(); }

  std::array<Record, 3> first;
  std::unique_ptr<Record[]> spilled;
  uint16_t size = 0, writeCount = 0, capacity = 3;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_HISTORY_H
