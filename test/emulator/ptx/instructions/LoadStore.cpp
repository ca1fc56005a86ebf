// ld and st, and the instructions that only speak to caches.

#include "instructions/Instructions.h"
#include "instructions/Ordering.h"

#include <cstring>

namespace emulator::ptx {
namespace {

/// What a lane moves: `count` pieces of at most 32 bits, each in its own row.
struct Pieces {
  unsigned count = 0;
  std::array<Operand, 4> rows;

  void add(Operand operand, Type type) {
    for (unsigned half = 0; half < (type.bits == 64 ? 2 : 1); ++half) {
      if (count == rows.size())
        fail("an access is wider than 16 bytes");
      rows[count++] = {operand.row + half, operand.isConstant};
    }
  }
};

/// Calls `body<Piece, Count>()`.
template <typename Body>
Action withPieces(Type type, unsigned count, Body body) {
  auto counted = [&]<typename Piece>() {
    return count == 1   ? body.template operator()<Piece, 1>()
           : count == 2 ? body.template operator()<Piece, 2>()
                        : body.template operator()<Piece, 4>();
  };
  return type.bits == 8    ? counted.template operator()<uint8_t>()
         : type.bits == 16 ? counted.template operator()<uint16_t>()
                           : counted.template operator()<uint32_t>();
}

template <typename Piece, unsigned Count>
Action load(Address address, Pieces pieces, Use use) {
  using Values = std::array<Piece, Count>;
  if (address.base.isConstant && address.space == Space::Param)
    return [=](Warp &warp) {
      Values values;
      uint64_t place = (*warp.in(address.base))[0] + address.offset;
      std::memcpy(&values,
                  warp.locate(Space::Param, place, sizeof values, 0, use),
                  sizeof values);
      for (unsigned piece = 0; piece < Count; ++piece)
        warp.write(pieces.rows[piece], broadcast(values[piece]));
    };
  return [=](Warp &warp) {
    PerLane<uint64_t> places = warp.addresses(address);
    warp.eachActive([&](unsigned lane) {
      Values values;
      std::memcpy(
          &values,
          warp.locate(address.space, places[lane], sizeof values, lane, use),
          sizeof values);
      for (unsigned piece = 0; piece < Count; ++piece)
        (*warp.out(pieces.rows[piece]))[lane] = values[piece];
    });
    if (use == Use::StrongRead) {
      unsigned lane = firstLane(warp.active);
      warp.poll(places[lane], (*warp.in(pieces.rows[0]))[lane]);
    }
  };
}

/// Fills the rest of a register that is wider than what was loaded into it.
Action thenExtend(Action action, Operand target, Type type, bool isWide) {
  return [=, action = std::move(action)](Warp &warp) {
    action(warp);
    Row low = *warp.in(target), high{};
    unsigned spare = 32 - type.bits;
    if (type.kind == Type::Signed)
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        low[lane] = int32_t(low[lane] << spare) >> spare;
        high[lane] = int32_t(low[lane]) >> 31;
      }
    warp.write(target, low);
    if (isWide)
      warp.write(target, high, 1);
  };
}

Action decodeLoad(Form &form, Space space, Type type, unsigned length,
                  bool isStrong) {
  form.take("nc");
  Pieces pieces;
  std::vector<std::pair<Operand, bool>> extensions;
  for (const Argument &item : form.nextList(length)) {
    Type declared = form.declaredType(item, type);
    form.require(declared.bits >= type.bits);
    Operand target = form.output(item, declared);
    pieces.add(target, type);
    if (declared.bits > type.bits &&
        (declared.bits == 64 || type.kind == Type::Signed))
      extensions.emplace_back(target, declared.bits == 64);
  }
  Address address = form.address(space);
  Action action =
      withPieces(type, pieces.count, [&]<typename Piece, unsigned Count>() {
        return load<Piece, Count>(address, pieces,
                                  isStrong ? Use::StrongRead : Use::Read);
      });
  for (auto [target, isWide] : extensions)
    action = thenExtend(std::move(action), target, type, isWide);
  return action;
}

template <typename Piece, unsigned Count>
Action store(Address address, Pieces pieces, bool isStrong) {
  return [=](Warp &warp) {
    PerLane<uint64_t> places = warp.addresses(address);
    warp.eachActive([&](unsigned lane) {
      std::array<Piece, Count> values;
      for (unsigned piece = 0; piece < Count; ++piece)
        values[piece] = Piece((*warp.in(pieces.rows[piece]))[lane]);
      auto [space, place] = resolve(address.space, places[lane]);
      Use use = isStrong ? Use::StrongWrite : Use::Write;
      if (space == Space::Global)
        warp.grid.note(Progress::Real);
      else if (space == Space::Shared && !isStrong &&
               !std::memcmp(warp.block.shared.at(place, sizeof values), &values,
                            sizeof values))
        use = Use::Rewrite;
      std::memcpy(warp.locate(space, place, sizeof values, lane, use), &values,
                  sizeof values);
    });
  };
}

Action decodeStore(Form &form, Space space, Type type, unsigned length,
                   bool isStrong) {
  Address address = form.address(space);
  Pieces pieces;
  for (Operand source : form.inputs(type, length))
    pieces.add(source, type);
  return withPieces(type, pieces.count, [&]<typename Piece, unsigned Count>() {
    return store<Piece, Count>(address, pieces, isStrong);
  });
}

Action decodeAccess(Form &form) {
  Ordering ordering = Ordering::take(form);
  bool hasPolicy = takeCacheHints(form);
  Space space = form.takeSpace();
  unsigned length = takeVectorLength(form);
  Type type = form.takeType();
  Action action = (form.opcode == "st" ? decodeStore : decodeLoad)(
      form, space, type, length, ordering.isStrong);
  if (hasPolicy)
    form.input(b64);
  if (!ordering.acquires && !ordering.releases)
    return action;
  return [=](Warp &warp) {
    ordering.before(warp);
    action(warp);
    ordering.after(warp);
  };
}

Action prefetch(Form &form) {
  form.require(!form.takeOneOf({"L1", "L2", "L2::evict_last",
                                "L2::evict_normal", "tensormap"})
                    .empty());
  form.address(form.takeSpace());
  return [](Warp &) {};
}

Action createPolicy(Form &form) {
  form.expect({"fractional", "b64"});
  while (!form.takePrefixed("L2::evict_").empty())
    continue;
  form.output(b64);
  if (form.hasOperand())
    form.input(f32);
  return [](Warp &) {};
}

} // namespace

Action decodeLoadStore(Form &form) {
  if (form.isOneOf({"ld", "ldu", "st"}))
    return decodeAccess(form);
  if (form.opcode == "prefetch")
    return prefetch(form);
  if (form.opcode == "createpolicy")
    return createPolicy(form);
  return {};
}

} // namespace emulator::ptx
