#include "Items.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace spcc::codegen {

/// Up to this many chunks are unrolled, which puts their sums in registers.
constexpr int64_t mostUnrolled = 4;

static float getIdentity(graph::Reduction kind) {
  return kind == graph::Reduction::Max ? -INFINITY : 0;
}

ItemBuilder::ItemBuilder(CodeBuilder &builder, plan::KernelOp kernel,
                         Schedule schedule, ValueRange pointers,
                         Teammate thread)
    : b(builder), kernel(kernel), schedule(schedule),
      thread(std::move(thread)) {
  for (auto [layout, pointer, alignment] :
       llvm::zip_equal(kernel.getLayouts(), pointers, kernel.getAlignments())) {
    Operand &operand = operands.emplace_back(
        Operand{{pointer, layout.getElementType(), alignment},
                plan::getStrides(layout)});
    for (auto [stride, extent] : llvm::zip(operand.strides, layout.getShape()))
      stride = extent == 1 ? 0 : stride;
    size_t index = operands.size() - 1, reads = kernel.getReads().size();
    if (index < reads)
      continue;
    operand.value = kernel.getBody()->back().getOperand(index - reads);
    int64_t share =
        llvm::alignTo(schedule.segment,
                      schedule.halves * schedule.lanes * schedule.team) /
        schedule.team;
    if (layout.getDimSize(0) != kernel.getDomain().front())
      operand.subtotals = b.reserve(operand.isWide() ? share : 1);
  }
  classifyValues();
}

void ItemBuilder::classifyValues() {
  for (auto [argument, read] :
       llvm::zip(kernel.getBody()->getArguments(), operands))
    if (read.isWide())
      varying.insert(argument);
  for (Operation &op : kernel.getBody()->without_terminator()) {
    bool reduces = isa<graph::AcrossOp>(op);
    int depth = 0;
    for (Value operand : op.getOperands()) {
      depth = std::max(depth, depths.lookup(operand) + reduces);
      if (varying.contains(operand) && !reduces)
        varying.insert(op.getResult(0));
    }
    depths[op.getResult(0)] = depth;
  }
}

void ItemBuilder::advanceAll(Value index, size_t dim, int64_t scale) {
  for (Operand &operand : operands)
    operand.address =
        b.advance(operand.address, index, operand.strides[dim] * scale);
}

void ItemBuilder::build(Value item) {
  ArrayRef<int64_t> domain = kernel.getDomain();
  auto takeDigit = [&](int64_t extent) {
    return b.remainder(std::exchange(item, b.divide(item, extent)), extent);
  };
  int64_t segments = domain.back() / schedule.segment;
  Value segment = takeDigit(segments);
  advanceAll(segment, domain.size() - 1, schedule.segment);
  if (segments * schedule.team > 1)
    isFirst = b.isBelow(b.add(segment, thread.rank), 1);
  for (size_t dim = domain.size() - 2; dim > 0; --dim)
    advanceAll(takeDigit(domain[dim]), dim);
  if (schedule.parts != domain.front())
    return buildSums(item);
  advanceAll(item, 0);
  buildRow();
}

void ItemBuilder::buildSums(Value part) {
  auto lanesOf = [](const Chunk *chunk) { return chunk ? chunk->lanes : 0; };
  forEachSum([&](const Operand &write, const Chunk *chunk) {
    b.store(b.constant(0, lanesOf(chunk)), locateSubtotal(write, chunk));
  });
  auto findStart = [&](Value index) {
    return b.divide(b.multiply(index, kernel.getDomain().front()),
                    schedule.parts);
  };
  Value begin = findStart(part), end = findStart(b.add(part, b.index(1)));
  SmallVector<Operand, 0> atFirstRow = operands;
  b.loop(begin, end, {}, [&](Value row, const Values &) {
    advanceAll(row, 0);
    buildRow();
    return Values();
  });
  operands = atFirstRow;
  advanceAll(part, 0);
  forEachSum([&](const Operand &write, const Chunk *chunk) {
    b.store(b.load(locateSubtotal(write, chunk), lanesOf(chunk)),
            locate(write, chunk));
  });
}

void ItemBuilder::buildRow() {
  for (auto [argument, read] :
       llvm::zip(kernel.getBody()->getArguments(), operands))
    if (!read.isWide())
      uniforms.map(argument, b.load(read.address, 0));
  for (int depth = 0;; ++depth) {
    computeUniforms(depth);
    auto next = llvm::filter_to_vector(
        kernel.getOps<graph::AcrossOp>(),
        [&](graph::AcrossOp op) { return depths[op] == depth + 1; });
    if (next.empty())
      break;
    reduce(next);
  }
  // An operand may share its memory with a result, so all are read first.
  forEachChunk({}, [&](Chunk &chunk, const Values &) {
    for (const Operand &write : operands)
      if (write.value && write.isWide())
        compute(write.value, chunk);
    for (const Operand &write : operands)
      if (write.value && write.isWide())
        deliver(write, compute(write.value, chunk), &chunk);
    return Values();
  });
  b.when(isFirst, {}, [&] {
    for (const Operand &write : operands)
      if (write.value && !write.isWide())
        deliver(write, uniforms.lookup(write.value), nullptr);
    return Values();
  });
}

void ItemBuilder::computeUniforms(int depth) {
  for (Operation &op : kernel.getBody()->without_terminator()) {
    Value result = op.getResult(0);
    if (depths[result] != depth || varying.contains(result) ||
        isa<graph::AcrossOp>(op))
      continue;
    Values inputs;
    for (Value operand : op.getOperands())
      inputs.push_back(uniforms.lookup(operand));
    uniforms.map(result, b.widen(&op, inputs, 0));
  }
}

void ItemBuilder::reduce(ArrayRef<graph::AcrossOp> reductions) {
  Values totals;
  for (graph::AcrossOp op : reductions)
    totals.push_back(b.constant(getIdentity(op.getKind()), schedule.lanes));
  totals = forEachChunk(totals, [&](Chunk &chunk, Values next) {
    for (auto [reduction, total] : llvm::zip_equal(reductions, next)) {
      graph::AcrossOp op = reduction;
      total = b.combine(op.getKind(), total,
                        b.pad(compute(op.getInput(), chunk),
                              getIdentity(op.getKind()), schedule.lanes));
    }
    return next;
  });
  for (auto [reduction, total] : llvm::zip_equal(reductions, totals)) {
    graph::AcrossOp op = reduction;
    uniforms.map(
        op.getResult(),
        thread.combine(op.getKind(), b.combineLanes(op.getKind(), total)));
  }
}

/// `chunk` is null for a write that is not wide, here and below.
void ItemBuilder::deliver(const Operand &write, Value value,
                          const Chunk *chunk) {
  if (!write.subtotals)
    return b.store(value, locate(write, chunk));
  Address subtotal = locateSubtotal(write, chunk);
  b.store(b.combine(graph::Reduction::Sum,
                    b.load(subtotal, chunk ? chunk->lanes : 0), value),
          subtotal);
}

void ItemBuilder::forEachSum(
    function_ref<void(const Operand &, const Chunk *)> visit) {
  auto visitAll = [&](const Chunk *chunk) {
    for (const Operand &write : operands)
      if (write.subtotals && write.isWide() == (chunk != nullptr))
        visit(write, chunk);
    return Values();
  };
  forEachChunk({},
               [&](Chunk &chunk, const Values &) { return visitAll(&chunk); });
  b.when(isFirst, {}, [&] { return visitAll(nullptr); });
}

/// The team takes the vectors in turn. A CPU's last one may be short.
Values ItemBuilder::forEachChunk(Values carried, ChunkBody body) {
  int64_t vectors = schedule.segment / schedule.halves / schedule.lanes;
  int64_t steps = vectors / schedule.team;
  // Twins keep what they have loaded, so a result may overwrite an operand.
  auto runHalves = [&](Chunk &first, const Values &before) {
    if (schedule.halves == 1)
      return body(first, before);
    first.step = b.multiply(first.step, 2);
    Chunk second{b.add(first.step, b.index(1)),
                 b.add(first.position, b.index(vectors)),
                 first.lanes,
                 {},
                 &first,
                 /*isSecondHalf=*/true};
    first.twin = &second;
    return body(second, body(first, before));
  };
  auto run = [&](Value step, const Values &before, int64_t lanes,
                 bool mayBePastEnd) {
    Chunk chunk{step, b.add(b.multiply(step, schedule.team), thread.rank),
                lanes};
    return b.when(mayBePastEnd ? b.isBelow(chunk.position, vectors) : Value(),
                  before, [&] { return runHalves(chunk, before); });
  };
  auto runWhole = [&](Value step, const Values &before) {
    return run(step, before, schedule.lanes, /*mayBePastEnd=*/false);
  };
  if (schedule.blockThreads > 0 && steps <= mostUnrolled)
    for (int64_t step = 0; step < steps; ++step)
      carried = runWhole(b.index(step), carried);
  else if (steps > 0)
    carried = b.loop(b.index(0), b.index(steps), carried, runWhole);
  if (vectors % schedule.team != 0)
    return run(b.index(steps), carried, schedule.lanes, /*mayBePastEnd=*/true);
  if (int64_t rest = schedule.segment % schedule.lanes)
    return run(b.index(steps), carried, rest, /*mayBePastEnd=*/false);
  return carried;
}

Value ItemBuilder::compute(Value value, Chunk &chunk) {
  if (Value known = chunk.values.lookupOrNull(value))
    return known;
  Value vector;
  if (!varying.contains(value)) {
    vector = b.splat(uniforms.lookup(value), chunk.lanes);
  } else if (auto argument = dyn_cast<BlockArgument>(value)) {
    vector =
        b.load(locate(operands[argument.getArgNumber()], &chunk), chunk.lanes);
  } else if (auto rotation = value.getDefiningOp<graph::RotateOp>()) {
    vector = rotate(rotation, chunk);
  } else {
    Values inputs;
    for (Value operand : value.getDefiningOp()->getOperands())
      inputs.push_back(compute(operand, chunk));
    vector = b.widen(value.getDefiningOp(), inputs, chunk.lanes);
  }
  chunk.values.map(value, vector);
  return vector;
}

/// The table has the cosines in its first half, and the sines in its second.
Value ItemBuilder::rotate(graph::RotateOp op, Chunk &chunk) {
  auto multiply = [&](Chunk &side, bool bySine) -> Value {
    Value input = compute(op.getInput(), side);
    return arith::MulFOp::create(
        b, input,
        compute(op.getTable(),
                bySine == chunk.isSecondHalf ? chunk : *chunk.twin));
  };
  Value kept = multiply(chunk, /*bySine=*/false);
  Value turned = multiply(*chunk.twin, /*bySine=*/true);
  if (chunk.isSecondHalf == op.getInverse())
    return arith::SubFOp::create(b, kept, turned);
  return arith::AddFOp::create(b, kept, turned);
}

Address ItemBuilder::locate(const Operand &operand, const Chunk *chunk) {
  if (!chunk)
    return operand.address;
  Address address = b.advance(operand.address, chunk->position, schedule.lanes);
  if (schedule.prefetches)
    b.prefetchPast(address);
  return address;
}

Address ItemBuilder::locateSubtotal(const Operand &write, const Chunk *chunk) {
  return chunk ? b.advance(*write.subtotals, chunk->step, schedule.lanes)
               : *write.subtotals;
}

} // namespace spcc::codegen
