#include "NarrowSum.h"

#include "Views.h"
#include "spcc/Dialect/Plan/IR/StepWork.h"

#include <numeric>

using namespace mlir;

namespace spcc::plan {

/// What a GPU's thread moves at a time, and the same in bf16 elements.
constexpr int64_t vectorBytes = 16, wireBytes = 2,
                  wireVector = vectorBytes / wireBytes;

int64_t SumKernels::declare(ViewOp terms, ViewOp sum) {
  auto alignment = static_cast<int64_t>(
      std::gcd(std::gcd(sum.getOffset(), sum.getShiftBytes()), vectorBytes));
  auto [entry, isNew] =
      numbers.try_emplace({terms.getLayout(), sum.getLayout(), alignment});
  if (!isNew)
    return entry->second;
  // A kernel's number is its place among the module's.
  entry->second = llvm::range_size(module.getOps<KernelOp>());
  OpBuilder top(*module.getOps<ProgramOp>().begin());
  Location loc = sum.getLoc();
  auto kernel =
      KernelOp::create(top, loc, entry->second,
                       top.getDenseI64ArrayAttr(terms.getLayout().getShape()),
                       top.getTypeArrayAttr({terms.getLayout()}),
                       top.getTypeArrayAttr({sum.getLayout()}),
                       top.getDenseI64ArrayAttr({vectorBytes, alignment}));
  Block *body = top.createBlock(&kernel.getRegion());
  YieldOp::create(top, loc,
                  ValueRange{body->addArgument(top.getF32Type(), loc)});
  return entry->second;
}

NarrowSum::NarrowSum(CollectiveOp original, OpBuilder &builder,
                     SumKernels &kernels)
    : original(original), builder(builder), sumKernels(kernels),
      ranks(graph::getMesh(original).getSize(original.getAxes().getValue())),
      elements(getViewOp(original.getSend()).getLayout().getNumElements()),
      block(original.getKind() == CollectiveKind::ReduceScatter
                ? elements / ranks
                : wireVector *
                      llvm::divideCeilSigned(elements, ranks * wireVector)) {}

template <typename Call>
void NarrowSum::launch(const Call &call) {
  LaunchOp op = createLaunch(builder, original.getLoc(), call);
  op.setMinTargets(original.getMinTargets());
  if (original.getMicroBatches() == MicroBatches::Last)
    op->setDiscardableAttr(inLastMicroBatch, builder.getUnitAttr());
}

CollectiveOp NarrowSum::buildStage() {
  ++stage;
  if (stage == 1)
    return sendTerms();
  if (stage == 2)
    return addTerms();
  // The rank that made a sum takes it rounded too, so all have the same bits.
  launch(kernels::Copy<ViewOp>{viewWire(arrived, elements),
                               reshape(original.getReceive(), elements)});
  return {};
}

CollectiveOp NarrowSum::sendTerms() {
  int64_t padded = ranks * block;
  Value wire = createWire(padded);
  launch(kernels::Copy<ViewOp>{reshape(original.getSend(), elements),
                               viewWire(wire, elements)});
  if (elements < padded)
    launch(kernels::Zero<ViewOp>{createRun(builder, wire, wireBytes * elements,
                                           wireBytes * padded,
                                           builder.getBF16Type(), /*rank=*/2)});
  return send(CollectiveKind::AllToAll, wire, padded, padded);
}

CollectiveOp NarrowSum::addTerms() {
  Value wire = original.getKind() == CollectiveKind::AllReduce
                   ? createWire(block)
                   : nullptr;
  kernels::Generated<ViewOp> call{};
  call.x[0] = viewWire(arrived, {ranks, 1, block});
  call.y[0] = wire ? viewWire(wire, {1, 1, block})
                   : reshape(original.getReceive(), {1, 1, block});
  call.number = sumKernels.declare(call.x[0], call.y[0]);
  launch(call);
  return wire ? send(CollectiveKind::AllGather, wire, block, ranks * block)
              : CollectiveOp();
}

Value NarrowSum::createWire(int64_t count) {
  return BufferOp::create(builder, original.getLoc(), BufferKind::Communication,
                          wireBytes * count, /*offset=*/nullptr);
}

CollectiveOp NarrowSum::send(CollectiveKind kind, Value from, int64_t sent,
                             int64_t received) {
  arrived = createWire(received);
  ViewOp source = viewWire(from, sent), target = viewWire(arrived, received);
  auto op = cast<CollectiveOp>(builder.clone(*original));
  op.setKind(kind);
  op.getSendMutable().set(source);
  op.getReceiveMutable().set(target);
  op->setDiscardableAttr(sendsGradients, builder.getUnitAttr());
  return op;
}

ViewOp NarrowSum::viewWire(Value wire, ArrayRef<int64_t> shape) {
  return ViewOp::create(builder, original.getLoc(), wire, /*offset=*/0,
                        MemRefType::get(shape, builder.getBF16Type()),
                        /*shift_axes=*/nullptr, /*shift_bytes=*/0, /*step=*/0);
}

ViewOp NarrowSum::reshape(Value view, ArrayRef<int64_t> shape) {
  auto copy = cast<ViewOp>(builder.clone(*getViewOp(view)));
  copy.setLayout(MemRefType::get(shape, builder.getF32Type()));
  return copy;
}

} // namespace spcc::plan
