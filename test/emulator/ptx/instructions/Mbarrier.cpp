// The mbarrier instructions.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"
#include "instructions/Ordering.h"

namespace emulator::ptx {
namespace {

/// Calls `body(lane, barrier, differsFromLast)` for each active lane.
template <typename Body>
void eachBarrier(Warp &warp, const Address &address, Body body) {
  PerLane<uint64_t> places = warp.addresses(address);
  Mbarrier *barrier = nullptr;
  uint64_t found = 0;
  warp.eachActive([&](unsigned lane) {
    bool isNew = !barrier || places[lane] != found;
    if (isNew) {
      found = places[lane];
      barrier =
          &warp.block.mbarrierAt(sharedAddress(address.space, found),
                                 warp.access(Use::StrongRead, 1U << lane));
    }
    body(lane, *barrier, isNew);
  });
}

Action initialize(Form &form, Space space) {
  Address address = form.address(space);
  return [=, count = form.input(b32)](Warp &warp) {
    PerLane<uint64_t> places = warp.addresses(address);
    warp.eachActive([&](unsigned lane) {
      warp.block.initializeMbarrier(sharedAddress(space, places[lane]),
                                    (*warp.in(count))[lane],
                                    warp.access(Use::Write, 1U << lane));
    });
  };
}

Action invalidate(Form &form, Space space) {
  return [=, address = form.address(space)](Warp &warp) {
    PerLane<uint64_t> places = warp.addresses(address);
    warp.eachActive([&](unsigned lane) {
      fillWithPoison(
          {warp.locate(space, places[lane], 8, lane, Use::Write), size_t{8}});
    });
  };
}

Action expectBytes(Form &form, Space space) {
  Address address = form.address(space);
  return [=, bytes = form.input(b32)](Warp &warp) {
    eachBarrier(warp, address, [&](unsigned lane, Mbarrier &barrier, bool) {
      barrier.expectBytes((*warp.in(bytes))[lane]);
    });
  };
}

Action arrive(Form &form, Space space, bool releases) {
  bool expectsBytes = form.take("expect_tx");
  Operand state = form.output(b64);
  Address address = form.address(space);
  Operand bytes = expectsBytes ? form.input(b32) : form.constant(0);
  Operand count =
      !expectsBytes && form.hasOperand() ? form.input(b32) : form.constant(1);
  return [=](Warp &warp) {
    eachBarrier(warp, address,
                [&](unsigned lane, Mbarrier &barrier, bool isNew) {
                  if (releases && isNew)
                    warp.release(barrier.arriving);
                  uint64_t phase = barrier.phase();
                  barrier.expectBytes((*warp.in(bytes))[lane]);
                  barrier.arrive((*warp.in(count))[lane]);
                  setLaneValue(warp.out(state), lane, phase);
                });
    warp.grid.note(Progress::Real);
  };
}

Action wait(Form &form, Space space, bool acquires) {
  bool byParity = form.take("parity");
  Operand result = form.output(pred);
  Address address = form.address(space);
  Operand phase = form.input(byParity ? b32 : b64);
  // Any limit on the time is met by returning at once.
  if (form.hasOperand())
    form.input(b32);
  return [=](Warp &warp) {
    const Mbarrier *open = nullptr, *acquired = nullptr;
    eachBarrier(warp, address, [&](unsigned lane, Mbarrier &barrier, bool) {
      uint32_t awaited = (*warp.in(phase))[lane];
      if (byParity && awaited > 1)
        fail("a parity must be 0 or 1, not {}", awaited);
      auto isOver = [&] { return (barrier.phase() ^ awaited) & 1; };
      if (!isOver() && barrier.tryToComplete(warp.block.shared))
        warp.grid.note(Progress::Real);
      (*warp.out(result))[lane] = isOver();
      if (!isOver())
        open = &barrier;
      else if (acquires && std::exchange(acquired, &barrier) != &barrier)
        warp.clock.join(barrier.completed);
    });
    if (open)
      warp.yield([&] { return open->describe(); });
  };
}

} // namespace

Action decodeMbarrier(Form &form) {
  if (form.opcode != "mbarrier")
    return {};
  form.expect({"b64"});
  Space space = form.takeSpace();
  // Without a modifier, arriving releases and waiting acquires.
  Ordering ordering = Ordering::take(form);
  if (form.take("init"))
    return initialize(form, space);
  if (form.take("inval"))
    return invalidate(form, space);
  if (form.take("arrive"))
    return arrive(form, space, !ordering.isStrong || ordering.releases);
  if (form.take("expect_tx"))
    return expectBytes(form, space);
  form.require(form.take("try_wait") || form.take("test_wait"));
  return wait(form, space, !ordering.isStrong || ordering.acquires);
}

} // namespace emulator::ptx
