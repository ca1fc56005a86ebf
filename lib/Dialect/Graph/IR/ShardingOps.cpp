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
  // Gathering the tokens ends an interleaving, and scattering a sum starts one.
  if (axes.size() == 1 && from.dim == sequenceDim && to.kind == Place::Unused)
    before.rounds = 0;
  if (axes.size() == 1 && from.kind == Place::Partial && to.dim == sequenceDim)
    after.rounds = 0;
  if (before.rounds > 0 || after.rounds > 0)
    return op->emitOpError("cannot take or give interleaved tokens");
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
  if (isInterleaved(getInput()) || isInterleaved(getResult()))
    return emitOpError("cannot take or give interleaved tokens");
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

static LogicalResult verifyRotations(AllToAllOp op) {
  ArrayRef<int32_t> turns = op.getTurns().value_or(ArrayRef<int32_t>());
  if ((op.getTurns() && turns.size() != op.getInputs().size()) ||
      llvm::count(turns, 1) + llvm::count(turns, -1) !=
          std::ssize(op.getTables()) ||
      llvm::count(turns, 0) + op.getTables().size() != turns.size())
    return op.emitOpError("must have a turn of 1, -1 or 0 for each tensor, and "
                          "a table for each that is not 0");
  for (auto [rotation, input, output] :
       llvm::zip_equal(op.getRotations(), op.getInputs(), op.getOutputs())) {
    if (!rotation.table)
      continue;
    if (op.getFrom() != headDim && op.getTo() != headDim)
      return op.emitOpError("can rotate only as it splits or joins heads");
    MeshAttr mesh = getMesh(op);
    SmallVector<int64_t> rotated = getLocalShape(
        op.getTo() == headDim ? input.getType() : output.getType(), mesh);
    rotated.erase(rotated.begin() + headDim);
    // The table may be for just the start of each head.
    rotated.back() =
        std::min(rotated.back(), tensorType(rotation.table).getShape().back());
    if (rotated != getLocalShape(rotation.table.getType(), mesh))
      return op.emitOpError("has a table that does not fit a rank's tokens");
  }
  return success();
}

LogicalResult AllToAllOp::verify() {
  if (getInputs().empty() || getInputs().size() != getOutputs().size())
    return emitOpError("must have a result for each operand");
  Type element = tensorType(getInputs().front()).getElementType();
  for (auto [input, output] : llvm::zip_equal(getInputs(), getOutputs())) {
    if (failed(verifyMove(*this, input, output, getAxes(),
                          {Place::Dimension, getFrom()},
                          {Place::Dimension, getTo()})))
      return failure();
    if (tensorType(input).getElementType() != element)
      return emitOpError("must have tensors of one element type");
    if (getChunks() == 1)
      continue;
    SmallVector<int64_t> shape = getLocalShape(input.getType(), getMesh(*this));
    if (getFrom() != sequenceDim || shape[rowDim] != 1 ||
        shape[sequenceDim] % getChunks() != 0)
      return emitOpError("can be cut only into equal chunks of one row, as it "
                         "joins the sequence");
  }
  return verifyRotations(*this);
}

SmallVector<Rotation> AllToAllOp::getRotations() {
  SmallVector<Rotation> rotations(getInputs().size());
  auto table = getTables().begin();
  for (auto [rotation, turn] :
       llvm::zip(rotations, getTurns().value_or(ArrayRef<int32_t>())))
    if (turn != 0)
      rotation = {*table++, turn < 0};
  return rotations;
}

void AllToAllOp::setRotations(ArrayRef<Rotation> rotations) {
  SmallVector<Value> tables;
  SmallVector<int32_t> turns;
  for (auto [table, isInverse] : rotations) {
    turns.push_back(!table ? 0 : isInverse ? -1 : 1);
    if (table)
      tables.push_back(table);
  }
  getTablesMutable().assign(tables);
  setTurns(turns);
}
