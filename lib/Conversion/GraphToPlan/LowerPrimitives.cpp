// Generated kernels, and the ops that cut and join a token's features.

#include "FusedCall.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numeric>

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// A tile has fewer tokens than the op's own type says.
Shape findDomain(FusedOp op, const Lowering &l) {
  Shape local(getLocalShape(op.getDomain(), l.getMesh())), domain(4, 1);
  size_t features = getFeatures(op.getDomain()).size();
  llvm::copy(ArrayRef(local).take_back(features), domain.end() - features);
  for (ValueRange values : {ValueRange(op.getInputs()), {op.getOutputs()}})
    for (Value value : values)
      if (isPerToken(value.getType()))
        std::copy_n(l.localShape(value).begin(), tokenDims, domain.begin());
  return domain;
}

View broadcastTo(ArrayRef<int64_t> domain, Value value, const View &view) {
  View all = view;
  all.shape = Shape(domain);
  all.strides.assign(domain.size(), 0);
  for (size_t dim = 0; dim < view.shape.size(); ++dim) {
    size_t to = isPerToken(value.getType()) && dim < tokenDims
                    ? dim
                    : dim + domain.size() - view.shape.size();
    if (view.shape[dim] == domain[to])
      all.strides[to] = view.strides[dim];
  }
  return all;
}

bool isSumOverTokens(FusedOp op, Value result) {
  return isPerToken(op.getDomain()) && !isPerToken(result.getType());
}

/// Each element is read before it is written, and by the same thread, unless
/// many threads read it.
View placeResult(FusedOp op, Value result, Lowering &l,
                 SmallVectorImpl<Value> &spare) {
  auto *found = llvm::find_if(
      spare, [&](Value input) { return input.getType() == result.getType(); });
  if (found == spare.end() ||
      tensorType(result).getShape() != op.getDomain().getShape())
    return l.allocate(result);
  Value input = *found;
  spare.erase(found);
  return l.allocateOver(result, input);
}

/// Sums over tokens go by parts, each of which one thread adds up in order. So
/// they need no atomics, and do not depend on the number of threads.
int64_t countSumParts(const Lowering &l, int64_t tokens, int64_t features) {
  constexpr int64_t leastTokens = 8;
  // Enough elements to keep the device busy.
  int64_t budget = isGpu(l.getTarget()) ? 1 << 21 : 1 << 18;
  return std::clamp<int64_t>(budget / features, 1,
                             llvm::divideCeilSigned(tokens, leastTokens));
}

/// The empty rows of a micro-batch may be left zeros only if that can give no
/// NaN.
LogicalResult noteSingularities(FusedOp op, Lowering &l) {
  if (llvm::all_of(op.getInputs(),
                   [&](Value input) { return l.lossValues.contains(input); })) {
    l.lossValues.insert_range(op.getOutputs());
    return success();
  }
  // The norms that graph-fuse-heads takes have an epsilon.
  if (!op.getOps<RotateOp>().empty())
    return success();
  for (Operation &inner : *op.getBody())
    if (!isa<AcrossOp, YieldOp, arith::AddFOp, arith::CmpFOp, arith::ConstantOp,
             arith::ExtFOp, arith::MulFOp, arith::NegFOp, arith::SelectOp,
             arith::SubFOp, arith::TruncFOp, math::ErfOp, math::TanhOp>(inner))
      l.mayZeroEmptyRows = false;
  return success();
}

void lowerFused(FusedOp op, Lowering &l) {
  // The all-to-all launches these.
  if (op.getPacks() || op.getUnpacks())
    return;
  FusedCall call(op, l);
  call.transform([](const View &view) { return view.flatten(0, tokenDims); });
  Shape domain = call.views.front().shape;
  int64_t heads = domain[1];
  int64_t parts = countSumParts(l, domain[0], heads * domain[2]);

  SmallVector<std::pair<Value, View>> subtotals;
  bool sumsHeads = false;
  for (auto [result, view] : llvm::zip(op.getOutputs(), call.getWrites())) {
    bool lacksHeads = view.strides[1] == 0 && heads > 1;
    if (!isSumOverTokens(op, result)) {
      sumsHeads |= lacksHeads;
      continue;
    }
    view = l.temporary(l.f32(), {parts, heads, l.localShape(result).back()});
    subtotals.emplace_back(result, view.matrix(lacksHeads ? 2 : 1));
  }
  // A kernel sums over its first dimension.
  if (sumsHeads) {
    call.transform([](const View &view) { return view.moveToFront(1); });
    std::swap(domain[0], domain[1]);
  }
  call.launch(l, domain);
  for (auto &[result, rows] : subtotals)
    l.launch<kernels::SumRows>(
        {.x = rows, .sum = l.accumulator(result).flat()});
}

/// Each token's features must be dense, and attention needs them aligned.
bool suitsHandWrittenKernels(const View &view) {
  int64_t alignment = 16 / plan::getElementBytes(view.element);
  return view.slice(rowDim, 0, 1).slice(sequenceDim, 0, 1).isDense() &&
         std::gcd(view.offset, view.strides[sequenceDim]) % alignment == 0;
}

void aliasOrCopy(Value result, const View &view, Lowering &l) {
  if (view.element == tensorType(result).getElementType() &&
      (suitsHandWrittenKernels(view) ||
       llvm::all_of(result.getUsers(),
                    llvm::IsaPred<ConcatOp, FusedOp, RopeOp>)))
    l.alias(result, view);
  else
    l.copy(view, l.allocate(result));
}

void lowerSplit(SplitOp op, Lowering &l) {
  View whole = l.view(op.getInput());
  int64_t start = 0;
  for (Value part : op.getParts()) {
    int64_t width = l.localShape(part).back();
    aliasOrCopy(part, whole.slice(whole.shape.size() - 1, start, width), l);
    start += width;
  }
}

/// Whether the op's parts can be computed where it needs them.
bool joinsColumns(ConcatOp op) {
  return op.getType().getRank() == tokenDims + 1 &&
         llvm::all_of(op.getParts(), [&](Value part) {
           return tensorType(part).getElementType() ==
                  op.getType().getElementType();
         });
}

LogicalResult placeConcat(ConcatOp op, Lowering &l) {
  if (joinsColumns(op))
    l.requestSideBySide(op.getParts());
  return success();
}

void lowerConcat(ConcatOp op, Lowering &l) {
  auto parts = llvm::map_to_vector<4>(op.getParts(),
                                      [&](Value part) { return l.view(part); });
  size_t last = op.getType().getRank() - 1;
  if (joinsColumns(op))
    return l.alias(op, l.join(parts, last));
  View whole = l.allocate(op);
  int64_t start = 0;
  for (const View &part : parts) {
    l.copy(part, whole.slice(last, start, part.shape[last]));
    start += part.shape[last];
  }
}

void lowerRegroup(RegroupOp op, Lowering &l) {
  View input = l.view(op.getInput());
  Shape shape = l.localShape(op);
  aliasOrCopy(op,
              input.flatten(tokenDims, input.shape.size())
                  .unflatten(tokenDims, ArrayRef(shape).drop_front(tokenDims)),
              l);
}

} // namespace

FusedCall::FusedCall(FusedOp op, Lowering &l) : op(op) {
  Shape domain = findDomain(op, l);
  auto withoutMemory = [&](Value value) {
    return View::dense({}, tensorType(value).getElementType(),
                       l.localShape(value));
  };
  SmallVector<Value> spare;
  for (auto [index, input] : llvm::enumerate(op.getInputs())) {
    bool isCarried = op.getUnpacks() == index;
    views.push_back(broadcastTo(
        domain, input, isCarried ? withoutMemory(input) : l.view(input)));
    if (!isCarried && l.mayOverwrite(input))
      spare.push_back(input);
  }
  for (Value result : op.getOutputs())
    views.push_back(broadcastTo(domain, result,
                                op.getPacks() || isSumOverTokens(op, result)
                                    ? withoutMemory(result)
                                    : placeResult(op, result, l, spare)));
}

void addPrimitiveRules(LoweringRules &rules) {
  rules.addPreparation(noteSingularities);
  rules.add(lowerFused);
  rules.add(lowerSplit);
  rules.addPreparation(placeConcat);
  rules.add(lowerConcat);
  rules.add(lowerRegroup);
}

} // namespace spcc::lowering
