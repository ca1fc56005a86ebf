// The part of the Emitter that declares generated kernels.

#include "Emitter.h"

#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;

namespace spcc::lowering {
namespace {

/// A plan's views broadcast by an extent of 1, and have no stride of 0.
View withoutRepeats(View view) {
  for (auto [extent, stride] : llvm::zip_equal(view.shape, view.strides))
    if (stride == 0 || extent == 1)
      extent = stride = 1;
  return view;
}

/// In bytes, on every rank and in every tile. It is of no use to a CPU, where
/// it would only make more kernels differ.
int64_t findAlignment(const View &view, sprun::Target target) {
  constexpr int64_t widestAccess = 16;
  int64_t bytes = plan::getElementBytes(view.element);
  int64_t elements = std::gcd(view.offset, std::gcd(view.shift, view.step));
  return isGpu(target) ? std::gcd(elements * bytes, widestAccess) : bytes;
}

bool haveSameBody(plan::KernelOp kernel, Region &body) {
  auto own = kernel.getBody()->without_terminator(),
       other = body.front().without_terminator();
  IRMapping twins;
  twins.map(kernel.getBody()->getArguments(), body.getArguments());
  auto useTwins = [&](Operation &a, Operation &b) {
    return llvm::equal(a.getOperands(), b.getOperands(),
                       [&](Value x, Value y) { return twins.lookup(x) == y; });
  };
  return llvm::equal(
             own, other,
             [&](Operation &a, Operation &b) {
               twins.map(a.getResults(), b.getResults());
               return useTwins(a, b) &&
                      OperationEquivalence::isEquivalentTo(
                          &a, &b, OperationEquivalence::ignoreValueEquivalence,
                          nullptr, OperationEquivalence::IgnoreLocations);
             }) &&
         useTwins(kernel.getBody()->back(), body.front().back());
}

} // namespace

plan::KernelOp Emitter::declareKernel(Region &body, ArrayRef<int64_t> domain,
                                      ArrayRef<View> views) {
  auto types = llvm::map_to_vector(
      views, [](const View &view) -> Type { return view.getLayout(); });
  ArrayAttr reads =
      top.getTypeArrayAttr(ArrayRef(types).take_front(body.getNumArguments()));
  ArrayAttr writes =
      top.getTypeArrayAttr(ArrayRef(types).drop_front(body.getNumArguments()));
  auto extents = top.getDenseI64ArrayAttr(domain);
  auto alignments = top.getDenseI64ArrayAttr(llvm::map_to_vector(
      views, [&](const View &view) { return findAlignment(view, target); }));

  auto &alike =
      generated[top.getArrayAttr({extents, reads, writes, alignments})];
  for (plan::KernelOp kernel : alike)
    if (haveSameBody(kernel, body))
      return kernel;
  auto kernel = alike.emplace_back(plan::KernelOp::create(
      top, loc, generatedCount++, extents, reads, writes, alignments));
  IRMapping copies;
  body.cloneInto(&kernel.getRegion(), copies);
  Operation *yield = &kernel.getBody()->back();
  OpBuilder atYield(yield);
  plan::YieldOp::create(atYield, loc, yield->getOperands());
  yield->erase();
  return kernel;
}

void Emitter::launchGenerated(Region &body, ArrayRef<int64_t> domain,
                              ArrayRef<View> broadcastViews) {
  auto views = llvm::map_to_vector<0>(broadcastViews, withoutRepeats);
  kernels::Generated<View> call{
      .number = declareKernel(body, domain, views).getNumberAttr().getInt()};
  size_t reads = body.getNumArguments();
  llvm::copy(ArrayRef(views).take_front(reads), call.x.begin());
  llvm::copy(ArrayRef(views).drop_front(reads), call.y.begin());
  launch(call);
}

void Emitter::launchMap(ArrayRef<View> views, graph::ScalarFunction function) {
  launchMaps(views.drop_back(), views.back(), [&](ArrayRef<graph::Scalar> x) {
    return SmallVector<graph::Scalar>{function(x)};
  });
}

void Emitter::launchMaps(
    ArrayRef<View> reads, ArrayRef<View> writes,
    function_ref<SmallVector<graph::Scalar>(ArrayRef<graph::Scalar>)>
        function) {
  SmallVector<View, 4> views(reads);
  llvm::append_range(views, writes);
  Shape domain(3, 1);
  for (const View &view : views)
    for (auto [extent, own] : llvm::zip_equal(domain, view.shape))
      extent = std::max(extent, own);
  Region region;
  Block &body = region.emplaceBlock();
  SmallVector<graph::Scalar> arguments;
  while (arguments.size() < reads.size())
    arguments.emplace_back(body.addArgument(f32(), loc));
  auto results =
      llvm::map_to_vector(function(arguments), [&](graph::Scalar result) {
        return result.materialise(body, loc);
      });
  OpBuilder atEnd(loc.getContext());
  atEnd.setInsertionPointToEnd(&body);
  plan::YieldOp::create(atEnd, loc, results);
  launchGenerated(region, domain, views);
}

} // namespace spcc::lowering
