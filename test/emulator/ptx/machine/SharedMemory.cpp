#include "machine/SharedMemory.h"

#include <cstring>

namespace emulator::ptx {
namespace {

bool isStrong(Use use) {
  return use == Use::StrongRead || use == Use::StrongWrite;
}

bool isAsync(Use use) {
  return use == Use::AsyncRead || use == Use::AsyncWrite;
}

uint16_t bytesInChunk(uint32_t address, uint32_t bytes) {
  return ((1U << bytes) - 1) << address % SharedMemory::chunkBytes;
}

} // namespace

SharedMemory::SharedMemory(const Program &program, size_t dynamicBytes)
    : program(program),
      contents(dynamicBytes
                   ? program.dynamicSharedAddress + dynamicBytes
                   : firstSharedAddress + program.signature.staticSharedBytes),
      histories((contents.size() + chunkBytes - 1) / chunkBytes) {}

void SharedMemory::reset() {
  fillWithPoison(contents);
  for (History &history : histories)
    history.clear();
}

void SharedMemory::reportAddress(uint32_t address, uint32_t bytes) const {
  if (address & (bytes - 1))
    fail("shared address {} is misaligned for {} bytes", address, bytes);
  fail("{} bytes at shared address {} are out of bounds, which are {} to {}",
       bytes, address, firstSharedAddress, contents.size());
}

[[gnu::always_inline]] inline void SharedMemory::check(const Access &access,
                                                       const Record &earlier,
                                                       uint32_t address) const {
  // No lane gets past an ldmatrix before all have read.
  bool isInProgramOrder =
      earlier.agent == access.warp && earlier.epoch != inFlight &&
      (earlier.lanes == access.lanes ||
       (earlier.lanes == allLanes && !isWrite(earlier.use)));
  bool isOrdered =
      earlier.epoch <= access.clock[earlier.agent] || isInProgramOrder;
  if (!isOrdered) {
    bool isHarmless =
        (isStrong(access.use) && isStrong(earlier.use)) ||
        (access.use == Use::Rewrite && earlier.epoch != inFlight &&
         (earlier.use == Use::Write || earlier.use == Use::Rewrite));
    if (!isHarmless)
      report(access, earlier, address, false);
  }
  if (isAsync(access.use) && isWrite(earlier.use) && !isAsync(earlier.use) &&
      earlier.epoch > access.clock.fenced[earlier.agent])
    report(access, earlier, address, true);
}

void SharedMemory::report(const Access &access, const Record &earlier,
                          uint32_t address, bool isOrdered) const {
  std::string other =
      fmt::format("the {} by `{}`", isWrite(earlier.use) ? "write" : "read",
                  program.sources[earlier.pc].text);
  if (earlier.agent < maxWarps)
    other += fmt::format(" in thread {}",
                         earlier.agent * warpSize + firstLane(earlier.lanes));
  if (isOrdered)
    fail("no fence.proxy.async follows {}, at shared address {}", other,
         address);
  const char *missing = earlier.epoch == inFlight || isAsync(earlier.use)
                            ? "wait"
                        : earlier.agent == access.warp ? "__syncwarp"
                                                       : "barrier";
  fail("race at shared address {}: no {} puts this {} after {}", address,
       missing, isWrite(access.use) ? "write" : "read", other);
}

[[gnu::always_inline]] inline void
SharedMemory::track(const Access &access, uint32_t address, uint32_t bytes) {
  History &history = histories[address / chunkBytes];
  uint16_t touched = bytesInChunk(address, bytes);
  bool writes = isWrite(access.use);
  for (const Record &earlier : writes ? history.all() : history.writes())
    if (earlier.bytes & touched)
      check(access, earlier, address);

  if (writes && !isStrong(access.use)) {
    // Whatever comes after a plain write comes after all that it replaces.
    history.forget(touched);
  } else {
    // Any other access stands for the same agent's earlier ones.
    for (Record &earlier : writes ? history.writes() : history.reads()) {
      if (earlier.agent != access.agent || earlier.bytes != touched ||
          earlier.use != access.use)
        continue;
      bool isSettled = earlier.epoch <= access.clock[earlier.agent];
      earlier.lanes = access.lanes | (isSettled ? 0 : earlier.lanes);
      earlier.epoch = std::max(earlier.epoch, access.epoch);
      earlier.pc = access.pc;
      return;
    }
  }
  history.add({access.agent, touched, access.epoch, access.lanes, access.use,
               access.pc});
}

std::byte *SharedMemory::access(const Access &access, uint32_t address,
                                uint32_t bytes) {
  std::byte *data = at(address, bytes);
  track(access, address, bytes);
  return data;
}

Row SharedMemory::readMatrix(const Access &access,
                             const std::array<uint32_t, 8> &rows) {
  Row matrix;
  for (size_t row = 0; row < rows.size(); ++row) {
    std::memcpy(&matrix[4 * row], at(rows[row], chunkBytes), chunkBytes);
    __builtin_prefetch(&histories[rows[row] / chunkBytes]);
  }
  for (uint32_t address : rows)
    track(access, address, chunkBytes);
  return matrix;
}

void SharedMemory::land(uint32_t address, uint32_t bytes, Epoch epoch) {
  for (Record &record : histories[address / chunkBytes].writes())
    if (record.bytes & bytesInChunk(address, bytes))
      record.epoch = epoch;
}

} // namespace emulator::ptx
