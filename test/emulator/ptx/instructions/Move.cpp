// mov, selp, and conversions between address spaces.

#include "instructions/Instructions.h"
#include "instructions/Lanewise.h"

namespace emulator::ptx {
namespace {

Type partOf(Form &form, Type whole, size_t parts) {
  form.require((parts == 2 || parts == 4) && whole.bits / parts >= 16);
  return {Type::Bits, unsigned(whole.bits / parts)};
}

Action unpack(Form &form, Type type) {
  size_t count = form.peek().items.size();
  Type part = partOf(form, type, count);
  std::vector<Operand> parts = form.outputs(part, count);
  Operand whole = form.input(type);
  return [=](Warp &warp) {
    uint32_t mask = ~0U >> (32 - part.bits);
    for (unsigned index = 0; index < count; ++index) {
      unsigned start = index * part.bits;
      Row row = warp.in(whole)[start / 32];
      for (uint32_t &word : row)
        word = word >> start % 32 & mask;
      warp.write(parts[index], row);
    }
  };
}

Action pack(Form &form, Type type, Operand whole) {
  size_t count = form.peek().items.size();
  Type part = partOf(form, type, count);
  std::vector<Operand> parts = form.inputs(part, count);
  return [=](Warp &warp) {
    for (size_t half = 0; half < type.bits / 32; ++half) {
      Row row = *warp.in(parts[half * 32 / part.bits]);
      if (part.bits == 16) {
        const Row &high = *warp.in(parts[2 * half + 1]);
        for (unsigned lane = 0; lane < warpSize; ++lane)
          row[lane] = (row[lane] & 0xFFFF) | high[lane] << 16;
      }
      warp.write(whole, row, half);
    }
  };
}

Action move(Form &form) {
  Type type = form.takeType();
  if (form.peek().kind == Argument::List)
    return unpack(form, type);
  Operand target = form.output(type);
  if (form.peek().kind == Argument::List)
    return pack(form, type, target);
  Operand source = form.input(type);
  if (type.bits == 64)
    return [=](Warp &warp) {
      warp.write(target, warp.in(source)[0], 0);
      warp.write(target, warp.in(source)[1], 1);
    };
  form.use.isMove = true;
  return [=](Warp &warp) { warp.write(target, *warp.in(source)); };
}

Action select(Form &form) {
  Type type = form.takeType();
  auto choose = [&]<typename T>() {
    return lanewise(form, [](T a, T b, bool first) { return first ? a : b; });
  };
  if (type.kind != Type::Float)
    return withUnsigned(form, type, choose);
  return type == f32 ? choose.operator()<float>() : choose.operator()<double>();
}

Action convertAddress(Form &form) {
  bool leavesGeneric = form.take("to");
  Space space = form.takeSpace();
  form.require(space != Space::Generic);
  form.expect({"u64"});
  uint64_t shift = leavesGeneric ? -windowOf(space) : windowOf(space);
  return lanewise(form, [shift](uint64_t address) { return address + shift; });
}

Action mapToBlockOfCluster(Form &form) {
  form.expect({"shared::cluster", "u32"});
  // A cluster is one block, so any other rank leads out of bounds.
  return lanewise(form, [](uint32_t address, uint32_t rank) {
    return rank == 0 ? address : poison;
  });
}

} // namespace

Action decodeMove(Form &form) {
  if (form.opcode == "mov")
    return move(form);
  if (form.opcode == "selp")
    return select(form);
  if (form.opcode == "cvta")
    return convertAddress(form);
  if (form.opcode == "mapa")
    return mapToBlockOfCluster(form);
  return {};
}

} // namespace emulator::ptx
