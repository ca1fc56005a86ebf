// Named barriers and fences.

#include "instructions/Instructions.h"
#include "instructions/Ordering.h"

namespace emulator::ptx {
namespace {

struct Arrival {
  Operand name, threads;
  Predicate vote;
  bool waits;
};

void arrive(Warp &warp, const Arrival &arrival) {
  Block &block = warp.block;
  uint64_t name = warp.uniform(arrival.name);
  uint64_t threads = warp.uniform(arrival.threads);
  if (name >= block.barriers.size() || threads % warpSize != 0)
    fail("there is no barrier {} for {} threads", name, threads);
  NamedBarrier &barrier = block.barriers[name];
  auto warpsFor = [&](uint64_t count) {
    return count ? count / warpSize : block.warps.size();
  };
  if (barrier.arrived && warpsFor(barrier.expected) != warpsFor(threads))
    fail("warps disagree on the number of threads at barrier {}", name);
  if (barrier.arrived >> warp.index & 1)
    fail("the warp arrives twice at barrier {} before it opens", name);
  barrier.expected = threads;
  barrier.arrived |= 1U << warp.index;
  barrier.votes.cast += std::popcount(warp.active);
  barrier.votes.inFavour +=
      std::popcount(warp.active & warp.test(arrival.vote));
  warp.release(barrier.clock);
  if (arrival.waits) {
    barrier.waiting |= 1U << warp.index;
    warp.barrierState = Warp::BarrierState::Waiting;
  }
  block.releaseIfComplete(barrier);
}

/// Whether the warp is through.
bool pass(Warp &warp, const Arrival &arrival) {
  if (warp.barrierState == Warp::BarrierState::Away) {
    if (!warp.gather(allLanes))
      return false;
    arrive(warp, arrival);
  }
  if (warp.barrierState == Warp::BarrierState::Waiting) {
    warp.retry([&] {
      uint64_t name = warp.uniform(arrival.name);
      return fmt::format("barrier {}, which only warps {:#b} have reached",
                         name, warp.block.barriers[name].arrived);
    });
    return false;
  }
  warp.barrierState = Warp::BarrierState::Away;
  return true;
}

Action reducingBarrier(Form &form) {
  std::string_view operation = form.takeOneOf({"popc", "and", "or"});
  form.require(!operation.empty());
  bool counts = operation == "popc", needsAll = operation == "and";
  Operand target = form.output(form.takeType());
  Arrival arrival{form.input(b32), form.constant(0), {}, true};
  const Argument *last = &form.next();
  if (form.hasOperand()) {
    arrival.threads = form.input(*last, b32);
    last = &form.next();
  }
  arrival.vote = form.predicate(*last);
  return [=](Warp &warp) {
    if (!pass(warp, arrival))
      return;
    auto [cast, inFavour] = warp.barrierVotes;
    warp.write(target, broadcast(counts     ? inFavour
                                 : needsAll ? inFavour == cast
                                            : inFavour != 0));
  };
}

Action barrier(Form &form) {
  if (form.take("warp")) {
    form.expect({"sync"});
    return [mask = form.input(b32)](Warp &warp) {
      if (warp.gatherMembers(*warp.in(mask)))
        warp.synchronize();
    };
  }
  form.take("cta");
  form.take("aligned");
  if (form.take("red"))
    return reducingBarrier(form);
  bool waits = form.take("sync");
  form.require(waits || form.take("arrive"));
  Arrival arrival{form.input(b32),
                  form.hasOperand() ? form.input(b32) : form.constant(0),
                  {form.constant(0)},
                  waits};
  return [=](Warp &warp) { pass(warp, arrival); };
}

Action proxyFence(Form &form) {
  form.expect({"async"});
  // Global memory is not tracked, so a fence for it alone has nothing to do.
  if (form.takeSpace() == Space::Global)
    return [](Warp &) {};
  return [](Warp &warp) {
    for (Agent other = 0; other < maxWarps; ++other)
      warp.clock.fenced[other] = warp.clock[other];
    warp.clock.fenced[warp.index] = warp.epoch++;
  };
}

Action fence(Form &form) {
  if (form.take("proxy"))
    return proxyFence(form);
  // It matters only to the other blocks of a cluster.
  if (form.take("mbarrier_init")) {
    form.expect({"release", "cluster"});
    return [](Warp &) {};
  }
  form.take("gl");
  Ordering ordering = Ordering::take(form);
  if (!ordering.isStrong)
    ordering = {true, true, true};
  return [=](Warp &warp) {
    ordering.after(warp);
    ordering.before(warp);
  };
}

} // namespace

Action decodeBarrier(Form &form) {
  if (form.isOneOf({"bar", "barrier"}))
    return barrier(form);
  if (form.isOneOf({"fence", "membar"}))
    return fence(form);
  return {};
}

} // namespace emulator::ptx
