#include "spcc/Dialect/Plan/IR/PlanOps.h"

#include "spcc/Dialect/Graph/IR/Scalar.h"
#include "spcc/Dialect/Plan/IR/Schema.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace spcc;
using namespace spcc::plan;

static int64_t getGroupSize(Operation *op, graph::AxesAttr axes) {
  return axes ? graph::getMesh(op).getSize(axes.getValue()) : 1;
}

int64_t ViewOp::getBytes() {
  return getLayout().getNumElements() *
         getElementBytes(getLayout().getElementType());
}

int64_t ViewOp::getSpanBytes() {
  MemRefType type = getLayout();
  int64_t span = 1;
  for (auto [extent, stride] : llvm::zip_equal(type.getShape(), getStrides()))
    span += (extent - 1) * stride;
  return span * getElementBytes(type.getElementType());
}

// To ask a strided layout whether it is the identity builds an affine map.
bool ViewOp::isDense() {
  auto map = dyn_cast<AffineMapAttr>(getLayout().getLayout());
  return map && map.isIdentity();
}

// MemRefType's own answer for a dense layout builds affine expressions, which
// is slow enough to dominate a compilation.
SmallVector<int64_t> plan::getStrides(MemRefType layout) {
  if (layout.getLayout().isIdentity())
    return computeStrides(layout.getShape());
  return to_vector(cast<StridedLayoutAttr>(layout.getLayout()).getStrides());
}

SmallVector<int64_t> ViewOp::getStrides() {
  return plan::getStrides(getLayout());
}

LogicalResult ViewOp::verify() {
  MemRefType type = getLayout();
  if (!toSchema(type.getElementType()))
    return emitOpError("must have elements of f32, bf16, f8E4M3FN or i32");
  auto strided = dyn_cast<StridedLayoutAttr>(type.getLayout());
  auto isNegative = [](int64_t stride) { return stride < 0; };
  if (!isDense() && (!strided || strided.getOffset() != 0 ||
                     llvm::any_of(strided.getStrides(), isNegative)))
    return emitOpError("must have static strides and no offset in its type");

  auto tiles = dyn_cast<TilesOp>((*this)->getParentOp());
  if (getStep() != 0 && !tiles)
    return emitOpError("may have a step only in plan.tiles");
  uint64_t end =
      getOffset() + getSpanBytes() +
      (tiles ? (tiles.getCount() - 1) * getStep() : 0) +
      (getGroupSize(*this, getShiftAxesAttr()) - 1) * getShiftBytes();
  if (!getBufferOp())
    return emitOpError("must look into a plan.buffer");
  if (end > getBufferOp().getBytes())
    return emitOpError() << "ends at byte " << end << " of a buffer of "
                         << getBufferOp().getBytes();
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getReadNames().size() != getReads().size() ||
      getWriteNames().size() != getWrites().size())
    return emitOpError("must name each of its views");
  const sprun::kernels::KernelSpec *kernel =
      sprun::kernels::findKernel(getKernel());
  if (!kernel)
    return emitOpError() << "names " << getKernelAttr()
                         << ", which is no kernel";
  for (unsigned index = 0; index < getNumOperands(); ++index) {
    bool isWritten = index >= getReads().size();
    const auto *operand = kernel->findOperand(getArgumentName(index));
    if (!operand || operand->isWritten() != isWritten)
      return emitOpError() << "has the argument " << getArgumentName(index)
                           << ", which the kernel does not "
                           << (isWritten ? "write" : "read");
  }
  // Scratch depends on the target, which the plan's checker knows.
  for (const sprun::kernels::OperandSpec &operand : kernel->operands)
    if (operand.presence == sprun::kernels::Presence::Required &&
        operand.effect != sprun::kernels::Effect::Scratch &&
        !findArgument(operand.name))
      return emitOpError() << "lacks the argument " << StringRef(operand.name);
  if (DictionaryAttr scalars = getScalarsAttr())
    for (NamedAttribute scalar : scalars)
      if (!isa<FloatAttr>(scalar.getValue()) ||
          !kernel->findScalar(scalar.getName().getValue()))
        return emitOpError() << "has the scalar " << scalar.getName()
                             << ", which is no float that the kernel takes";
  return success();
}

StringRef LaunchOp::getArgumentName(unsigned operand) {
  ArrayAttr reads = getReadNames();
  return cast<StringAttr>(operand < reads.size()
                              ? reads[operand]
                              : getWriteNames()[operand - reads.size()]);
}

ViewOp LaunchOp::findArgument(StringRef name) {
  for (unsigned index = 0; index < getNumOperands(); ++index)
    if (getArgumentName(index) == name)
      return getViewOp(getOperand(index));
  return nullptr;
}

SmallVector<MemRefType> KernelOp::getLayouts() {
  SmallVector<MemRefType> layouts;
  for (ArrayAttr list : {getReads(), getWrites()})
    for (Type type : list.getAsValueRange<TypeAttr>())
      layouts.push_back(dyn_cast<MemRefType>(type));
  return layouts;
}

LogicalResult KernelOp::verifyRegions() {
  SmallVector<MemRefType> layouts = getLayouts();
  auto spansDomain = [&](MemRefType layout) {
    return layout && layout.getRank() > 1 &&
           llvm::equal(layout.getShape(), getDomain(), std::less_equal());
  };
  if (!llvm::all_of(layouts, spansDomain) ||
      layouts.size() != getAlignments().size())
    return emitOpError("must have a memref within its domain, and an "
                       "alignment, for each operand");
  return graph::verifyScalarBody(*this, getReads().size(), getWrites().size());
}

LogicalResult CollectiveOp::verify() {
  ViewOp send = getViewOp(getSend()), receive = getViewOp(getReceive());
  if (!send.isDense() || !receive.isDense() ||
      send.getLayout().getElementType() != receive.getLayout().getElementType())
    return emitOpError("must have dense views of one element type");
  int64_t ranks = getGroupSize(*this, getAxes());
  int64_t sent = send.getLayout().getNumElements();
  bool isCut = getKind() == CollectiveKind::AllToAll ||
               getKind() == CollectiveKind::ReduceScatter;
  if (isCut && sent % ranks != 0)
    return emitOpError() << "cannot cut " << sent << " elements into " << ranks
                         << " blocks";
  int64_t expected = getKind() == CollectiveKind::AllGather       ? sent * ranks
                     : getKind() == CollectiveKind::ReduceScatter ? sent / ranks
                                                                  : sent;
  if (receive.getLayout().getNumElements() != expected)
    return emitOpError() << "must receive " << expected << " elements";
  return success();
}

template <typename OpType>
static LogicalResult verifyShard(OpType op, int64_t nf4Span = 0) {
  ViewOp view = getViewOp(op.getView());
  int64_t block = ShapedType::getNumElements(
      graph::getLocalShape(op.getGlobal(), graph::getMesh(op)));
  int64_t size =
      view.getLayout().getNumElements() * getGroupSize(op, op.getCutAttr());
  if (nf4Span > 0)
    size = size / sprun::nf4::countRecordWords(nf4Span) * nf4Span;
  if (!view.isDense() ||
      (op.getCut() ? std::cmp_greater(op.getStart() + block, size)
                   : block != size))
    return op.emitOpError("must have a dense view of one rank's block");
  if (!graph::Sharding::of(op.getGlobal()).partial.empty())
    return op.emitOpError("cannot be a partial sum");
  return success();
}

LogicalResult InputOp::verify() { return verifyShard(*this); }

LogicalResult ParameterOp::verify() {
  return verifyShard(*this, getName().getNf4Span());
}

LogicalResult OutputOp::verify() { return verifyShard(*this); }

LogicalResult ConstantOp::verify() {
  ViewOp view = getViewOp(getView());
  auto data = cast<DenseArrayAttr>(getData());
  if (!view.isDense() || std::ssize(data.getRawData()) != view.getBytes() ||
      data.getElementType() != view.getLayout().getElementType())
    return emitOpError("must have a dense view that its data fills");
  return success();
}
