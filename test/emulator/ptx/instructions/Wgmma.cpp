// wgmma. Each warp computes its 16 rows at once; the registers and the shared
// memory then count as in use until the group is waited for.

#include "instructions/Instructions.h"
#include "instructions/TensorBox.h"
#include "instructions/TensorCore.h"
#include "machine/Block.h"

#include <charconv>
#include <utility>

namespace emulator::ptx {
namespace {

WarpGroup &groupOf(Warp &warp) {
  if (warp.index / warpsPerGroup >= warp.block.warpGroups.size())
    fail("the warp is not part of a whole warp group");
  return warp.block.warpGroups[warp.index / warpsPerGroup];
}

/// An operand in shared memory, as its descriptor lays it out.
class SharedOperand {
public:
  SharedOperand(Warp &warp, Operand operand, bool isTransposed)
      : memory(warp.block.shared), isTransposed(isTransposed),
        access(warp.access(Use::AsyncRead, allLanes)) {
    uint64_t descriptor = warp.uniform(operand, true);
    if (descriptor & ~0xC000'3FFF'3FFF'3FFFULL)
      fail("descriptor {:#x} has a base offset or a reserved bit", descriptor);
    auto field = [&](unsigned bit) {
      return (descriptor >> bit & 0x3FFF) << 4;
    };
    start = field(0);
    leading = field(16);
    stride = field(32);
    swizzleBytes = std::array{0, 128, 64, 32}[descriptor >> 62];
    access.agent = groupOf(warp).agent;
    access.epoch = warp.holds.committed + 1;
    warp.holds.digest = warp.holds.digest * 0x9E3779B97F4A7C15 + descriptor;
  }

  /// The 8x8 matrix at these multiples of 8, with k along its rows.
  Row matrix(uint32_t outer, uint32_t k) {
    uint32_t pitch = std::max(swizzleBytes, 16U);
    uint32_t address = start + offsetOf(outer, k);
    std::array<uint32_t, 8> rows;
    for (uint32_t row = 0; row < rows.size(); ++row)
      rows[row] = swizzle(address + row * pitch, swizzleBytes);
    Row result = memory.readMatrix(access, rows);
    return isTransposed ? transposed(result) : result;
  }

private:
  uint32_t offsetOf(uint32_t outer, uint32_t k) const {
    if (!swizzleBytes)
      return outer * stride + k * leading;
    if (!isTransposed)
      return outer * stride + k * 16;
    return outer * 16 % swizzleBytes + outer * 16 / swizzleBytes * leading +
           k * stride;
  }

  SharedMemory &memory;
  bool isTransposed;
  Access access;
  uint32_t start, leading, stride, swizzleBytes;
};

struct Product {
  std::vector<Operand> sums;
  /// Four registers, or one descriptor.
  std::vector<Operand> a;
  Operand b;
  Predicate accumulates;
  bool negates = false, transposesA = false, transposesB = false;
};

LeftOperand leftOperand(Warp &warp, const Product &product) {
  std::array<Row, 4> matrices;
  if (product.a.size() == 1) {
    SharedOperand a(warp, product.a[0], product.transposesA);
    for (uint32_t index = 0; index < 4; ++index)
      matrices[index] =
          a.matrix(warp.index % warpsPerGroup * 2 + index % 2, index / 2);
  } else {
    for (size_t index = 0; index < 4; ++index) {
      matrices[index] = *warp.in(product.a[index]);
      if (!product.a[index].isConstant)
        warp.holds.hold(product.a[index], false);
    }
  }
  if (product.negates)
    for (Row &matrix : matrices)
      for (uint32_t &pair : matrix)
        pair ^= 0x80008000;
  return LeftOperand({&matrices[0], &matrices[1], &matrices[2], &matrices[3]});
}

void multiply(Warp &warp, const Product &product) {
  if (!warp.holds.hasFenced)
    fail("no wgmma.fence comes before the first wgmma");
  Mask accumulating = warp.test(product.accumulates);
  if (accumulating != 0 && accumulating != allLanes)
    fail("the lanes disagree on whether to accumulate");
  LeftOperand a = leftOperand(warp, product);
  SharedOperand b(warp, product.b, product.transposesB);
  for (size_t column = 0; column < product.sums.size() / 4; ++column) {
    std::array<Row *, 4> sums;
    for (size_t index = 0; index < 4; ++index) {
      Operand sum = product.sums[4 * column + index];
      warp.holds.hold(sum, true);
      sums[index] = warp.out(sum);
      if (!accumulating)
        *sums[index] = {};
    }
    a.accumulate(b.matrix(column, 0), b.matrix(column, 1), sums);
  }
}

unsigned takeColumns(Form &form) {
  std::string_view shape = form.takePrefixed("m64n");
  form.require(shape.ends_with("k16"));
  unsigned columns = 0;
  std::from_chars(shape.begin() + 4, shape.end(), columns);
  form.require(columns > 0 && columns <= 256 && columns % 8 == 0);
  return columns;
}

Action decodeProduct(Form &form) {
  for (Type type : {f32, bf16, bf16})
    form.require(form.takeType() == type);
  Product product;
  product.sums = form.outputs(f32, takeColumns(form) / 2);
  // The next wgmma may have the same accumulators without a wait.
  form.use.held = std::exchange(form.use.writes, {});
  bool isInRegisters = form.peek().kind == Argument::List;
  product.a = isInRegisters ? form.inputs(b32, 4) : form.inputs(b64, 1);
  if (isInRegisters)
    form.use.held.insert(form.use.held.end(), form.use.reads.begin(),
                         form.use.reads.end());
  product.b = form.input(b64);
  product.accumulates = form.predicate(form.next());
  auto takeFlag = [&](int64_t no, int64_t yes) {
    int64_t value = form.immediate();
    form.require(value == no || value == yes);
    return value == yes;
  };
  product.negates = takeFlag(1, -1);
  product.negates ^= takeFlag(1, -1);
  product.negates ^= std::getenv("SP_EMULATE_FAULTY_WGMMA") != nullptr;
  product.transposesA = !isInRegisters && takeFlag(0, 1);
  product.transposesB = takeFlag(0, 1);
  return [=](Warp &warp) {
    if (warp.gatherAll())
      multiply(warp, product);
  };
}

void commit(Warp &warp) {
  std::vector<uint64_t> &digests = groupOf(warp).digests;
  uint64_t digest = std::exchange(warp.holds.digest, 0);
  if (digests.size() == warp.holds.committed)
    digests.push_back(digest);
  if (digests[warp.holds.committed++] != digest)
    fail("the warps of a group disagree on the descriptors of their wgmmas");
  warp.grid.note(Progress::Doubtful);
}

/// The four warps share their reads, so one's wait ends those of all.
void wait(Warp &warp, Epoch groupsLeft) {
  MatrixHolds &holds = warp.holds;
  Epoch due = holds.committed - std::min(holds.committed, groupsLeft);
  Agent agent = groupOf(warp).agent;
  unsigned first = warp.index / warpsPerGroup * warpsPerGroup;
  for (unsigned other = first; other < first + warpsPerGroup; ++other)
    if (warp.block.warps[other].holds.committed < due)
      return warp.retry(
          [&] { return fmt::format("warp {} to commit its wgmmas", other); });
  holds.completed = std::max(holds.completed, due);
  warp.clock.advance(agent, due);
}

} // namespace

Action decodeWgmma(Form &form) {
  if (form.opcode != "wgmma")
    return {};
  form.expect({"sync", "aligned"});
  if (form.take("mma_async"))
    return decodeProduct(form);
  if (form.take("fence"))
    return [](Warp &warp) { warp.holds.hasFenced |= warp.gatherAll(); };
  if (form.take("commit_group"))
    return [](Warp &warp) {
      if (warp.gatherAll())
        commit(warp);
    };
  form.expect({"wait_group"});
  return [left = Epoch(form.immediate())](Warp &warp) {
    if (warp.gatherAll())
      wait(warp, left);
  };
}

} // namespace emulator::ptx
