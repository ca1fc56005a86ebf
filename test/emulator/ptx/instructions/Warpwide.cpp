// What the lanes of a warp compute together: shfl, vote, match, redux, elect.

#include "instructions/Instructions.h"
#include "machine/Warp.h"

namespace emulator::ptx {
namespace {

/// Takes the member mask, and runs `body(warp, members)` once all are there.
template <typename Body>
Action collective(Form &form, Body body) {
  form.expect({"sync"});
  return [body, mask = form.input(b32)](Warp &warp) {
    Row members = *warp.in(mask);
    if (!warp.gatherMembers(members))
      return;
    for (Mask &lanes : members)
      lanes &= warp.active;
    body(warp, members);
  };
}

enum class Shuffle { Up, Down, Butterfly, Index };

template <Shuffle Mode>
Action shuffle(Form &form) {
  form.expect({"b32"});
  auto targets = form.outputWithPredicate(b32);
  Operand value = form.input(b32), which = form.input(b32),
          limits = form.input(b32);
  return collective(form, [=](Warp &warp, const Row &members) {
    const Row &values = *warp.in(value), &choices = *warp.in(which),
              &bounds = *warp.in(limits);
    Row result, isInRange;
    for (int lane = 0; lane < int(warpSize); ++lane) {
      int choice = choices[lane] & 31, segment = bounds[lane] >> 8 & 31;
      int bound = (lane & segment) | (bounds[lane] & 31 & ~segment);
      int source = Mode == Shuffle::Up     ? lane - choice
                   : Mode == Shuffle::Down ? lane + choice
                   : Mode == Shuffle::Butterfly
                       ? lane ^ choice
                       : (lane & segment) | (choice & ~segment);
      isInRange[lane] = Mode == Shuffle::Up ? source >= bound : source <= bound;
      source = isInRange[lane] ? source : lane;
      uint32_t word = values[source];
      result[lane] = members[lane] >> source & 1 ? word : poison;
    }
    warp.write(targets.first, result);
    warp.write(targets.second, isInRange);
  });
}

Action decodeShuffle(Form &form) {
  if (form.take("up"))
    return shuffle<Shuffle::Up>(form);
  if (form.take("down"))
    return shuffle<Shuffle::Down>(form);
  if (form.take("bfly"))
    return shuffle<Shuffle::Butterfly>(form);
  form.expect({"idx"});
  return shuffle<Shuffle::Index>(form);
}

Action vote(Form &form) {
  using Tally = uint32_t (*)(Mask inFavour, Mask members);
  Tally tally = [](Mask inFavour, Mask) { return inFavour; };
  if (form.take("any"))
    tally = [](Mask inFavour, Mask) -> uint32_t { return inFavour != 0; };
  else if (form.take("all"))
    tally = [](Mask inFavour, Mask all) -> uint32_t { return inFavour == all; };
  else if (form.take("uni"))
    tally = [](Mask inFavour, Mask all) -> uint32_t {
      return inFavour == all || inFavour == 0;
    };
  else
    form.expect({"ballot"});
  Operand target = form.output(form.takeType());
  Predicate question = form.predicate(form.next());
  return collective(form, [=](Warp &warp, const Row &members) {
    Mask inFavour = warp.test(question);
    Row result;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      result[lane] = tally(inFavour & members[lane], members[lane]);
    warp.write(target, result);
  });
}

Action match(Form &form) {
  form.expect({"any", "b32"});
  Operand target = form.output(b32), value = form.input(b32);
  return collective(form, [=](Warp &warp, const Row &members) {
    const Row &values = *warp.in(value);
    Row peers = members;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned other = 0; other < warpSize; ++other)
        peers[lane] &= ~(Mask{values[lane] != values[other]} << other);
    warp.write(target, peers);
  });
}

using Combine = uint32_t (*)(uint32_t, uint32_t);

template <typename T>
Combine takeCombine(Form &form) {
  using W = uint32_t;
  if (form.take("add"))
    return [](W a, W b) { return a + b; };
  if (form.take("min"))
    return [](W a, W b) { return T(a) < T(b) ? a : b; };
  if (form.take("max"))
    return [](W a, W b) { return T(a) > T(b) ? a : b; };
  if (form.take("and"))
    return [](W a, W b) { return a & b; };
  if (form.take("or"))
    return [](W a, W b) { return a | b; };
  form.expect({"xor"});
  return [](W a, W b) { return a ^ b; };
}

Action reduce(Form &form) {
  Type type = form.takeType();
  form.require(type.isInteger() && type.bits == 32);
  Combine combine = type.kind == Type::Signed ? takeCombine<int32_t>(form)
                                              : takeCombine<uint32_t>(form);
  Operand target = form.output(b32), value = form.input(b32);
  return collective(form, [=](Warp &warp, const Row &members) {
    Row values = *warp.in(value), &result = *warp.out(target);
    Mask summed = 0;
    uint32_t total = 0;
    warp.eachActive([&](unsigned lane) {
      if (summed != members[lane]) {
        summed = members[lane];
        total = values[firstLane(summed)];
        forEachLane(summed & (summed - 1), [&](unsigned other) {
          total = combine(total, values[other]);
        });
      }
      result[lane] = total;
    });
  });
}

Action elect(Form &form) {
  auto targets = form.outputWithPredicate(b32);
  return collective(form, [=](Warp &warp, const Row &members) {
    Row leader, isLeader;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      leader[lane] = firstLane(members[lane]);
      isLeader[lane] = leader[lane] == lane;
    }
    warp.write(targets.first, leader);
    warp.write(targets.second, isLeader);
  });
}

} // namespace

Action decodeWarpwide(Form &form) {
  if (form.opcode == "shfl")
    return decodeShuffle(form);
  if (form.opcode == "vote")
    return vote(form);
  if (form.opcode == "match")
    return match(form);
  if (form.opcode == "redux")
    return reduce(form);
  if (form.opcode == "elect")
    return elect(form);
  if (form.opcode != "activemask")
    return {};
  form.expect({"b32"});
  return [target = form.output(b32)](Warp &warp) {
    warp.write(target, broadcast(warp.active));
  };
}

} // namespace emulator::ptx
