#include "machine/SharedMemory.h"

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
  for (History &history : histories) {
    history.writes.clear();
    history.reads.clear();
  }
}

std::byte *SharedMemory::at(uint32_t address, uint32_t bytes) {
  if (address < firstSharedAddress || size_t{address} + bytes > contents.size())
    fail("{} bytes at shared address {} are out of bounds, which are {} to {}",
         bytes, address, firstSharedAddress, contents.size());
  if (address & (bytes - 1))
    fail("shared address {} is misaligned for {} bytes", address, bytes);
  return &contents[address];
}

inline void SharedMemory::check(const Access &access, const Record &earlier,
                                uint32_t address) const {
  bool isOrdered = earlier.epoch <= access.clock[earlier.agent] ||
                   (earlier.agent == access.warp &&
                    earlier.lanes == access.lanes && earlier.epoch != inFlight);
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

std::byte *SharedMemory::access(const Access &access, uint32_t address,
                                uint32_t bytes) {
  std::byte *data = at(address, bytes);
  History &history = histories[address / chunkBytes];
  Record record{access.agent, bytesInChunk(address, bytes),
                access.epoch, access.lanes,
                access.pc,    access.use};
  for (const Record &earlier : history.writes)
    if (earlier.bytes & record.bytes)
      check(access, earlier, address);

  bool writes = isWrite(access.use);
  if (writes)
    for (const Record &earlier : history.reads)
      if (earlier.bytes & record.bytes)
        check(access, earlier, address);

  // Whatever comes after a plain write comes after all that it replaces.
  if (writes && !isStrong(access.use)) {
    for (std::vector<Record> *records : {&history.writes, &history.reads}) {
      for (Record &earlier : *records)
        earlier.bytes &= ~record.bytes;
      std::erase_if(*records, [](const Record &old) { return !old.bytes; });
    }
    history.writes.push_back(record);
    return data;
  }

  std::vector<Record> &records = writes ? history.writes : history.reads;
  for (Record &earlier : records) {
    if (earlier.agent != record.agent || earlier.bytes != record.bytes ||
        earlier.use != record.use)
      continue;
    if (earlier.epoch > access.clock[earlier.agent])
      record.lanes |= earlier.lanes;
    record.epoch = std::max(record.epoch, earlier.epoch);
    earlier = record;
    return data;
  }
  records.push_back(record);
  return data;
}

void SharedMemory::land(uint32_t address, uint32_t bytes, Epoch epoch) {
  for (Record &record : histories[address / chunkBytes].writes)
    if (record.bytes & bytesInChunk(address, bytes))
      record.epoch = epoch;
}

} // namespace emulator::ptx
