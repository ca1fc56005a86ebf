// cp.async. A copy lands when its thread waits for it, and no earlier.

#include "instructions/Instructions.h"
#include "instructions/Ordering.h"

namespace emulator::ptx {
namespace {

void commit(Warp &warp) {
  forEachLane(warp.active,
              [&](unsigned lane) { ++warp.committedCopies[lane]; });
}

void land(Warp &warp, Epoch groupsLeft) {
  SharedMemory &shared = warp.block.shared;
  std::erase_if(warp.copies, [&](const AsyncCopy &copy) {
    if (!(warp.active >> copy.lane & 1) ||
        copy.group + groupsLeft > warp.committedCopies[copy.lane])
      return false;
    copyAndPad(shared.at(copy.target, copy.bytes), copy.bytes, copy.source,
               copy.sourceBytes);
    shared.land(copy.target, copy.bytes, warp.epoch);
    return true;
  });
}

Action start(Form &form) {
  bool skipsL1 = form.take("cg");
  form.require(skipsL1 || form.take("ca"));
  bool hasPolicy = takeCacheHints(form);
  form.require(form.takeSpace() == Space::Shared);
  form.expect({"global"});
  Address target = form.address(Space::Shared);
  Address source = form.address(Space::Global);
  uint32_t bytes = form.immediate();
  form.require(bytes == 16 || (!skipsL1 && (bytes == 4 || bytes == 8)));

  // Next may come the size of the source, or a predicate that makes it zero.
  Operand size = form.constant(bytes);
  Predicate ignoresSource{form.constant(0)};
  if (form.operandsLeft() > size_t{hasPolicy}) {
    if (form.declaredType(form.peek(), b32) == pred)
      ignoresSource = form.predicate(form.next());
    else
      size = form.input(b32);
  }
  if (hasPolicy)
    form.input(b64);

  return [=](Warp &warp) {
    PerLane<uint64_t> targets = warp.addresses(target);
    PerLane<uint64_t> sources = warp.addresses(source);
    Mask ignoring = warp.test(ignoresSource);
    warp.eachActive([&](unsigned lane) {
      uint32_t read = ignoring >> lane & 1 ? 0 : (*warp.in(size))[lane];
      if (read > bytes)
        fail("a copy of {} bytes cannot read {}", bytes, read);
      if (read && sources[lane] % bytes)
        fail("address {:#x} is misaligned for {} bytes", sources[lane], bytes);
      Access access = warp.access(Use::Write, Mask{1} << lane);
      access.epoch = inFlight;
      warp.block.shared.access(access, targets[lane], bytes);
      warp.copies.push_back(
          {read ? warp.grid.global(sources[lane], read, false) : nullptr,
           uint32_t(targets[lane]), warp.committedCopies[lane] + 1,
           uint8_t(lane), uint8_t(bytes), uint8_t(read)});
    });
  };
}

} // namespace

Action decodeAsyncCopy(Form &form) {
  if (form.opcode != "cp")
    return {};
  form.expect({"async"});
  if (form.take("commit_group"))
    return commit;
  if (form.take("wait_group"))
    return [left = Epoch(form.immediate())](Warp &warp) { land(warp, left); };
  if (form.take("wait_all"))
    return [](Warp &warp) {
      commit(warp);
      land(warp, 0);
    };
  return start(form);
}

} // namespace emulator::ptx
