// What a model op requires beyond its sharding rule.

#include "Verifiers.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "schema/kernels/Declaration.h"

#include <numeric>

using namespace mlir;
using namespace spcc::graph;

static int64_t headCount(Value value) {
  return tensorType(value).getDimSize(headDim);
}

LogicalResult RotaryTableOp::verify() {
  if (tensorType(getResult()).getDimSize(2) != 2 * std::ssize(getFrequencies()))
    return emitOpError("must give a cosine and a sine for each frequency");
  std::optional<ArrayRef<float>> others = getLongFrequencies();
  if (!getIsLong() != !others ||
      (others && others->size() != getFrequencies().size()))
    return emitOpError("must have is_long and a long frequency for each "
                       "frequency, or neither");
  return success();
}

static LogicalResult verifyDropout(Operation *op, Value noise,
                                   FloatAttr dropout) {
  if (!noise != !dropout)
    return op->emitOpError("must have both noise and dropout, or neither");
  double rate = dropout ? dropout.getValueAsDouble() : 0;
  if (std::isnan(rate) || rate < 0 || rate >= 1)
    return op->emitOpError("must have a dropout from 0 to below 1");
  return success();
}

LogicalResult DropoutOp::verify() {
  return verifyDropout(*this, getNoise(), getDropoutAttr());
}

void DropoutOp::turnOffDropout() { getResult().replaceAllUsesWith(getInput()); }

static Value findNoise(ValueRange extras) {
  return !extras.empty() && tensorType(extras.front()).getRank() == tokenDims
             ? extras.front()
             : Value();
}

static Value findSinks(ValueRange extras) {
  return !extras.empty() && tensorType(extras.back()).getRank() == 1
             ? extras.back()
             : Value();
}

Value AttentionOp::getNoise() { return findNoise(getExtras()); }
Value AttentionOp::getSinks() { return findSinks(getExtras()); }
Value FlashMaskOp::getNoise() { return findNoise(getExtras()); }
Value FlashMaskOp::getSinks() { return findSinks(getExtras()); }
Value FlashMaskGradOp::getNoise() { return findNoise(getExtras()); }
Value FlashMaskGradOp::getSinks() { return findSinks(getExtras()); }

void FlashMaskOp::turnOffDropout() {
  if (getNoise())
    getExtrasMutable().erase(0);
  removeDropoutAttr();
  removeSaltsAttr();
}

LogicalResult RopeOp::verify() {
  int64_t size = tensorType(getInput()).getDimSize(3);
  int64_t turned = tensorType(getTable()).getDimSize(2);
  if (size % 2 != 0)
    return emitOpError("must have an even head size");
  if (turned < 2 || turned % 2 != 0 || turned > size)
    return emitOpError()
           << "must have a table of an even width, from 2 to the head size, "
           << size;
  return success();
}

LogicalResult AttentionOp::verify() {
  int64_t heads = headCount(getQuery()), kvHeads = headCount(getKey());
  if (heads < 1 || kvHeads < 1 || heads % kvHeads != 0)
    return emitOpError() << "has " << heads << " query heads, which " << kvHeads
                         << " KV heads cannot share evenly";
  int64_t size = tensorType(getQuery()).getDimSize(3),
          valueSize = tensorType(getValue()).getDimSize(3);
  if (size % 2 != 0 || valueSize % 2 != 0)
    return emitOpError("must have an even head size");
  if (valueSize > size)
    return emitOpError() << "has values of size " << valueSize
                         << ", which is more than its keys' " << size;
  if (getScale().convertToDouble() <= 0)
    return emitOpError("must have a positive scale");
  if (getSinks() && tensorType(getSinks()).getDimSize(0) != heads)
    return emitOpError("must have a sink for each query head");
  if (failed(verifySoftCap(*this)))
    return failure();
  return verifyDropout(*this, getNoise(), getDropoutAttr());
}

/// A query head and its KV head must be on one rank.
template <typename OpType>
static LogicalResult verifyKvHeads(OpType op) {
  int64_t heads = headCount(op.getQuery()), kvHeads = headCount(op.getKey());
  int64_t blocks =
      getMesh(op).getSize(Sharding::of(op.getQuery()).dims[headDim]);
  if (std::ssize(op.getKvHeads()) != heads)
    return op.emitOpError("must give a KV head for each query head");
  if (heads % blocks != 0 || kvHeads % blocks != 0)
    return op.emitOpError() << "cannot split its heads " << blocks << " ways";
  for (int64_t head = 0; head < heads; ++head) {
    int64_t kvHead = op.getKvHeads()[head];
    if (kvHead < -1 || kvHead >= kvHeads)
      return op.emitOpError() << "has no KV head " << kvHead;
    if (kvHead >= 0 && head * blocks / heads != kvHead * blocks / kvHeads)
      return op.emitOpError() << "has query head " << head << " and KV head "
                              << kvHead << " on different ranks";
  }
  if (std::ssize(op.getSalts().value_or(ArrayRef<int32_t>())) !=
      (op.getNoise() ? heads : 0))
    return op.emitOpError(
        "must have a salt for each head just if it has noise");
  if (std::ssize(op.getSinkIndices().value_or(ArrayRef<int32_t>())) !=
      (op.getSinks() ? heads : 0))
    return op.emitOpError(
        "must have a sink index for each head just if it has sinks");
  return verifyDropout(op, op.getNoise(), op.getDropoutAttr());
}

LogicalResult FlashMaskOp::verify() { return verifyKvHeads(*this); }

LogicalResult FlashMaskGradOp::verify() { return verifyKvHeads(*this); }

SmallVector<OpOperand *> AttentionOp::getHeadOperands() {
  return {&getQueryMutable(), &getKeyMutable(), &getValueMutable()};
}

SmallVector<OpOperand *> FlashMaskOp::getHeadOperands() {
  return {&getQueryMutable(), &getKeyMutable(), &getValueMutable()};
}

SmallVector<OpOperand *> FlashMaskGradOp::getHeadOperands() {
  return {&getQueryMutable(), &getKeyMutable(), &getValueMutable(),
          &getOutputMutable(), &getGradientMutable()};
}

ResultRange FlashMaskOp::getHeadResults() {
  return getOperation()->getResults().take_front();
}

ResultRange FlashMaskGradOp::getHeadResults() {
  return getOperation()->getResults().take_front(3);
}

/// Whether no query head, on any rank, reads a KV head of another group.
template <typename OpType>
static bool readOwnKvHeads(OpType op, int64_t count) {
  MeshAttr mesh = getMesh(op);
  int64_t heads = getLocalShape(op.getQuery().getType(), mesh)[headDim];
  int64_t kvHeads = getLocalShape(op.getKey().getType(), mesh)[headDim];
  return std::gcd(heads, kvHeads) % count == 0 &&
         llvm::all_of(llvm::enumerate(op.getKvHeads()), [&](auto slot) {
           auto head = static_cast<int64_t>(slot.index());
           return slot.value() < 0 ||
                  slot.value() % kvHeads * count / kvHeads ==
                      head % heads * count / heads;
         });
}

bool FlashMaskOp::areGroupsSeparate(int64_t count) {
  return readOwnKvHeads(*this, count);
}

bool FlashMaskGradOp::areGroupsSeparate(int64_t count) {
  return readOwnKvHeads(*this, count);
}

// Not so in the backward pass, where each group would have a term of the shared
// KV head's gradient.
bool FlashMaskOp::canGroupsShareOperands() { return true; }

template <typename OpType>
static LogicalResult verifyHeadTable(OpType op, Value source, Value gathered) {
  auto groups = static_cast<int64_t>(op.getGroups());
  if (headCount(source) % groups != 0 ||
      headCount(gathered) != groups * std::ssize(op.getTable()))
    return op.emitOpError("must have a table entry for each head of a group");
  for (int32_t head : op.getTable())
    if (head < -1 || head >= headCount(source) / groups)
      return op.emitOpError() << "has no head " << head << " in a group";
  return success();
}

LogicalResult GatherHeadsOp::verify() {
  return verifyHeadTable(*this, getInput(), getResult());
}

LogicalResult ScatterHeadsOp::verify() {
  return verifyHeadTable(*this, getResult(), getInput());
}

LogicalResult LinearScoreOp::verify() {
  if (tensorType(getWeight()).getDimSize(0) != 1)
    return emitOpError("must have a weight of one row");
  return verifySlots(*this, getScores(), getTargets());
}
