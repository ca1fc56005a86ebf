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
      std::array<uint32_t, 8> rows;
      for (size_t row = 0; row < rows.size(); ++row)
        rows[row] = sharedAddress(address.space, places[8 * index + row]);
      SharedMemory &shared = warp.block.shared;
      Row matrix =
          loads ? shared.readMatrix(access, rows) : *warp.in(matrices[index]);
      if (transposes)
        matrix = transposed(matrix);
      if (loads)
        *warp.out(matrices[index]) = matrix;
      else
        for (size_t row = 0; row < rows.size(); ++row)
          std::memcpy(shared.access(access, rows[row], rowBytes),
                      &matrix[4 * row], rowBytes);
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
