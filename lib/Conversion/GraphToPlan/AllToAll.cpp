#include "AllToAll.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {

/// The RoPE that alone reads an all-to-all's output, if unpacking can do it.
static RopeOp findRopeAfter(AllToAllOp op, Value output, const Lowering &l) {
  if (op.getFrom() != headDim || !output.hasOneUse())
    return {};
  auto rope = dyn_cast<RopeOp>(*output.user_begin());
  return rope && l.hasView(rope.getTable()) ? rope : RopeOp();
}

AllToAll::AllToAll(AllToAllOp op, Lowering &l) : axes(op.getAxes()), l(l) {
  int64_t blocks = l.getMesh().getSize(axes.getValue());
  for (auto [input, output] :
       llvm::zip_equal(op.getInputs(), op.getOutputs())) {
    RopeOp before = l.hasView(input) ? RopeOp() : input.getDefiningOp<RopeOp>();
    Value source = before ? Value(before.getInput()) : input;
    sent.push_back({l.view(source).cut(op.getTo(), blocks), before});
    RopeOp after = findRopeAfter(op, output, l);
    Value result = after ? Value(after) : output;
    received.push_back({l.allocate(result).cut(op.getFrom(), blocks), after});
  }
}

void AllToAll::start(size_t dim, int64_t index, int64_t count) {
  auto chunkOf = [&](ArrayRef<Part> parts) {
    return llvm::map_to_vector<3>(parts, [&](Part part) {
      if (count == 1)
        return part;
      part.view = part.view.part(1 + dim, index, count);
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

bool isDoneByAllToAll(RopeOp op, const Lowering &l) {
  if (l.hasView(op))
    return true;
  // Packing reads the input later, by when another user could have replaced it.
  if (!op->hasOneUse() || !op.getInput().hasOneUse())
    return false;
  auto user = dyn_cast<AllToAllOp>(*op->user_begin());
  return user && user.getTo() == headDim;
}

} // namespace spcc::lowering
