// Verifiers of the ops on buckets and on the host's memory.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

static LogicalResult verifyMembers(Operation *op, Value bucket,
                                   ValueRange members,
                                   ArrayRef<int64_t> offsets) {
  if (tensorType(bucket).getRank() != 2 || members.size() != offsets.size())
    return op->emitOpError("must have a matrix, and an offset for each member");
  Sharding whole = Sharding::of(bucket);
  if (!whole.dims[1].empty())
    return op->emitOpError("must have whole rows of its bucket");
  for (auto [member, offset] : llvm::zip_equal(members, offsets)) {
    Sharding own = Sharding::of(member);
    Axes axes;
    for (const Axes &dim : own.dims)
      llvm::append_range(axes, dim);
    if (axes != whole.dims[0] || own.partial != whole.partial ||
        tensorType(member).getElementType() !=
            tensorType(bucket).getElementType())
      return op->emitOpError(
          "has a member that is not sharded and typed like its bucket");
    if (offset < 0 || offset + ShapedType::getNumElements(getLocalShape(
                                   member.getType(), getMesh(op))) >
                          tensorType(bucket).getDimSize(1))
      return op->emitOpError("has a member outside its bucket");
  }
  return success();
}

LogicalResult UnpackOp::verify() {
  return verifyMembers(*this, getBucket(), getMembers(), getOffsets());
}

LogicalResult PackOp::verify() {
  return verifyMembers(*this, getBucket(), getTerms(), getOffsets());
}

LogicalResult WidenOp::verify() {
  RankedTensorType from = tensorType(getRecords()),
                   to = tensorType(getBucket());
  int64_t span = getSpanAttr().getInt();
  if (!sprun::nf4::isSpan(span) || to.getRank() != 2 ||
      from.getEncoding() != to.getEncoding() ||
      from.getDimSize(0) != to.getDimSize(0) ||
      from.getDimSize(1) * span !=
          to.getDimSize(1) * sprun::nf4::countRecordWords(span))
    return emitOpError("must have a record for every `span` elements of its "
                       "result, and a span that divides 64");
  return success();
}

LogicalResult OffloadOp::verify() {
  if (!llvm::all_of(getResult().getUsers(), llvm::IsaPred<FetchOp, YieldOp>))
    return emitOpError("is on the host, where only graph.fetch can read it");
  return success();
}

LogicalResult FetchOp::verify() {
  Value source = getInput();
  if (auto layer = source.getDefiningOp<LayerOp>())
    source = layer.getBody()->getTerminator()->getOperand(
        cast<OpResult>(source).getResultNumber());
  if (!source.getDefiningOp<OffloadOp>())
    return emitOpError("must read the result of a graph.offload");
  return success();
}
