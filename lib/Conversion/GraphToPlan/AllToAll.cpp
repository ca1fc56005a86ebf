#include "AllToAll.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {

static Part throughKernel(FusedOp op, Lowering &l) {
  FusedCall call(op, l);
  return {.view = call.getCarried(), .fused = call};
}

static Part findSource(Value input, Lowering &l) {
  auto producer = input.getDefiningOp<FusedOp>();
  return producer && producer.getPacks() ? throughKernel(producer, l)
                                         : Part{l.view(input)};
}

static Part findDestination(Value output, Lowering &l) {
  for (OpOperand &use : output.getUses())
    if (auto user = dyn_cast<FusedOp>(use.getOwner());
        user && user.getUnpacks() == use.getOperandNumber())
      return throughKernel(user, l);
  return {l.allocate(output)};
}

AllToAll::AllToAll(AllToAllOp op, Lowering &l) : axes(op.getAxes()), l(l) {
  int64_t blocks = l.getMesh().getSize(axes.getValue());
  for (auto [input, output, rotation] :
       llvm::zip_equal(op.getInputs(), op.getOutputs(), op.getRotations())) {
    sent.push_back(findSource(input, l));
    sent.back().transform(
        [&](const View &view) { return view.cut(op.getTo(), blocks); });
    received.push_back(findDestination(output, l));
    received.back().transform(
        [&](const View &view) { return view.cut(op.getFrom(), blocks); });
    (op.getTo() == headDim ? sent : received).back().rotation = rotation;
  }
}

void AllToAll::start(size_t dim, int64_t index, int64_t count) {
  auto chunkOf = [&](ArrayRef<Part> parts) {
    return llvm::map_to_vector<3>(parts, [&](Part part) {
      if (count == 1)
        return part;
      part.transform(
          [&](const View &view) { return view.part(1 + dim, index, count); });
      if (dim == sequenceDim)
        part.firstToken = index * part.view.shape[1 + dim];
      return part;
    });
  };
  arrivals.push_back(startCollective(l, plan::CollectiveKind::AllToAll, axes,
                                     chunkOf(sent), chunkOf(received)));
}

void AllToAll::startAll(size_t dim, int64_t count) {
  for (int64_t index = 0; index < count; ++index)
    start(dim, index, count);
}

void AllToAll::finishAll() {
  for (const Staging &arrival : arrivals)
    finishCollective(l, arrival);
}

} // namespace spcc::lowering
