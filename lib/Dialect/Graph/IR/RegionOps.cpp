// Verifiers of the ops that group other ops.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

void YieldOp::build(OpBuilder &, OperationState &) {}

LogicalResult YieldOp::verify() {
  Operation *parent = (*this)->getParentOp();
  if (parent->hasTrait<GroupsOps>() &&
      !llvm::equal(getOperandTypes(), parent->getResultTypes()))
    return emitOpError("must have the types of its parent's results");
  return success();
}

LogicalResult LayerOp::verify() {
  Operation *previous = (*this)->getPrevNode();
  while (previous && !isa<LayerOp>(previous))
    previous = previous->getPrevNode();
  if (previous && cast<LayerOp>(previous).getBackward() && !getBackward())
    return emitOpError("of the forward pass cannot follow the backward pass");
  return success();
}

LogicalResult TilesOp::verifyRegions() {
  for (Operation &op : getBody()->without_terminator())
    if (!op.hasTrait<Pointwise>() && !op.hasTrait<Projection>() &&
        !isa<ToFp8Op>(op))
      return op.emitOpError("cannot run on a tile of the tokens");
  return success();
}

AllToAllOp HeadGroupsOp::getIncoming() {
  return dyn_cast_if_present<AllToAllOp>(getMixer()->getPrevNode());
}

AllToAllOp HeadGroupsOp::getOutgoing() {
  return dyn_cast<AllToAllOp>(getMixer()->getNextNode());
}

LogicalResult HeadGroupsOp::verifyRegions() {
  if (!llvm::hasSingleElement(getOps<SequenceMixingOpInterface>()))
    return emitOpError("must hold one op that mixes along the sequence");
  SequenceMixingOpInterface mixer = getMixer();
  AllToAllOp incoming = getIncoming(), outgoing = getOutgoing();
  for (Operation &op : getBody()->without_terminator())
    if (&op != mixer && (&op != incoming || incoming.getTo() != headDim) &&
        (&op != outgoing || outgoing.getFrom() != headDim))
      return op.emitOpError("is not the all-to-all that brings the heads, or "
                            "the one that sends them back");

  int64_t count = getCountAttr().getInt();
  int64_t heads = getLocalShape(mixer.getHeadResults().front().getType(),
                                getMesh(*this))[headDim];
  // The incoming all-to-all cuts every operand by the groups.
  bool mayShare = mixer.canGroupsShareOperands() && !incoming;
  if (heads % count != 0 || (!mayShare && !mixer.areGroupsSeparate(count)))
    return emitOpError() << "cannot cut a rank's heads into " << count
                         << " groups";
  return success();
}
