// mma.sync, and the instructions that move its 8x8 matrices.

#include "instructions/Instructions.h"
#include "instructions/TensorCore.h"
#include "machine/Block.h"

#include <cstring>

namespace emulator::ptx {
namespace {

constexpr uint32_t rowBytes = 16;

Action multiply(Form &form) {
  form.expect({"sync", "aligned", "m16n8k16", "row", "col"});
  for (Type type : {f32, bf16, bf16, f32})
    form.require(form.takeType() == type);
  auto four = [](const std::vector<Operand> &list) {
    return std::array{list[0], list[1], list[2], list[3]};
  };
  auto d = four(form.outputs(f32, 4)), a = four(form.inputs(b32, 4));
  std::vector<Operand> b = form.inputs(b32, 2);
  auto c = four(form.inputs(f32, 4));
  return [=, firstK = b[0], lastK = b[1]](Warp &warp) {
    if (!warp.gatherAll())
      return;
    Row sums[] = {*warp.in(c[0]), *warp.in(c[1]), *warp.in(c[2]),
                  *warp.in(c[3])};
    LeftOperand({warp.in(a[0]), warp.in(a[1]), warp.in(a[2]), warp.in(a[3])})
        .accumulate(*warp.in(firstK), *warp.in(lastK),
                    {sums, sums + 1, sums + 2, sums + 3});
    for (size_t index = 0; index < 4; ++index)
      *warp.out(d[index]) = sums[index];
  };
}

Action moveMatrices(Form &form) {
  bool loads = form.opcode == "ldmatrix", transposes = form.take("trans");
  form.expect({"sync", "aligned", "m8n8", "b16"});
  std::string_view number = form.takeOneOf({"x1", "x2", "x4"});
  form.require(!number.empty());
  size_t count = number[1] - '0';
  std::vector<Operand> matrices;
  if (loads)
    matrices = form.outputs(b32, count);
  Address address = form.address(form.takeSpace());
  if (!loads)
    matrices = form.inputs(b32, count);

  return [=](Warp &warp) {
    if (!warp.gatherAll())
      return;
    PerLane<uint64_t> places = warp.addresses(address);
    Access access = warp.access(loads ? Use::Read : Use::Write, allLanes);
    for (size_t index = 0; index < count; ++index) {
      auto rowAt = [&](size_t row) {
        return warp.block.shared.access(
            access, sharedAddress(address.space, places[8 * index + row]),
            rowBytes);
      };
      if (loads) {
        Row &held = *warp.out(matrices[index]);
        for (size_t row = 0; row < 8; ++row)
          std::memcpy(&held[4 * row], rowAt(row), rowBytes);
        if (transposes)
          held = transposed(held);
      } else {
        const Row &given = *warp.in(matrices[index]);
        Row matrix = transposes ? transposed(given) : given;
        for (size_t row = 0; row < 8; ++row)
          std::memcpy(rowAt(row), &matrix[4 * row], rowBytes);
      }
    }
  };
}

Action transpose(Form &form) {
  form.expect({"sync", "aligned", "m8n8", "trans", "b16"});
  Operand target = form.output(b32), source = form.input(b32);
  return [=](Warp &warp) {
    if (warp.gatherAll())
      warp.write(target, transposed(*warp.in(source)));
  };
}

} // namespace

Action decodeMma(Form &form) {
  if (form.opcode == "mma")
    return multiply(form);
  if (form.isOneOf({"ldmatrix", "stmatrix"}))
    return moveMatrices(form);
  if (form.opcode == "movmatrix")
    return transpose(form);
  return {};
}

} // namespace emulator::ptx
