// Verifiers of the ops that change a sharding.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

namespace {
/// Where a collective finds its axes, or leaves them.
struct Place {
  enum Kind { Unused, Partial, Dimension } kind;
  uint64_t dim = 0;
};
} // namespace

static LogicalResult verifySameTensor(Operation *op, Value input,
                                      Value result) {
  if (tensorType(input).dropEncoding() != tensorType(result).dropEncoding())
    return op->emitOpError("may change nothing but the sharding");
  return success();
}

/// Checks that `result` is `input` with `axes` moved between two places.
static LogicalResult verifyMove(Operation *op, Value input, Value result,
                                AxesAttr attr, Place from, Place to) {
  if (failed(verifySameTensor(op, input, result)))
    return failure();
  ArrayRef<Axis> axes = attr.getValue();
  Sharding before = Sharding::of(input), after = Sharding::of(result);
  for (auto [place, sharding] : {std::pair(from, &before), {to, &after}}) {
    if (place.kind != Place::Dimension)
      continue;
    if (place.dim >= sharding->dims.size() ||
        !endsWith(sharding->dims[place.dim], axes))
      return op->emitOpError() << "moves axes that are not the fastest of "
                               << "dimension " << place.dim;
    int64_t blocks = getMesh(op).getSize(sharding->dims[place.dim]);
    if (tensorType(input).getDimSize(place.dim) % blocks != 0)
      return op->emitOpError() << "cannot cut dimension " << place.dim
                               << " into " << blocks << " equal blocks";
    sharding->dims[place.dim].pop_back_n(axes.size());
  }
  if (from.kind == Place::Partial) {
    if (!before.isPartial(axes))
      return op->emitOpError("sums over an axis that is not partial");
    before.removePartial(axes);
  }
  if (axes.empty() || before != after)
    return op->emitOpError("must move its axes and no others");
  return success();
}

LogicalResult ShardOp::verify() {
  if (getDim() >= getType().getShape().size())
    return emitOpError() << "has no dimension " << getDim();
  return success();
}

LogicalResult ReshardOp::verify() {
  if (!Sharding::of(getInput()).isPartial(Sharding::of(getResult()).partial))
    return emitOpError("cannot make a partial sum");
  return verifySameTensor(*this, getInput(), getResult());
}

LogicalResult AllGatherOp::verify() {
  return verifyMove(*this, getInput(), getResult(), getAxes(),
                    {Place::Dimension, getFrom()}, {Place::Unused});
}

LogicalResult ReduceScatterOp::verify() {
  return verifyMove(*this, getInput(), getResult(), getAxes(), {Place::Partial},
                    {Place::Dimension, getTo()});
}

LogicalResult AllReduceOp::verify() {
  return verifyMove(*this, getInput(), getResult(), getAxes(), {Place::Partial},
                    {Place::Unused});
}

LogicalResult SliceOp::verify() {
  return verifyMove(*this, getInput(), getResult(), getAxes(), {Place::Unused},
                    {Place::Dimension, getTo()});
}

LogicalResult AllToAllOp::verify() {
  if (getInputs().size() != getOutputs().size())
    return emitOpError("must have a result for each operand");
  for (auto [input, output] : llvm::zip_equal(getInputs(), getOutputs()))
    if (failed(verifyMove(*this, input, output, getAxes(),
                          {Place::Dimension, getFrom()},
                          {Place::Dimension, getTo()})))
      return failure();
  return success();
}
