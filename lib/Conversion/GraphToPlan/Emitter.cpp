#include "Emitter.h"

using namespace mlir;

namespace spcc::lowering {

Emitter::Emitter(ModuleOp module, sprun::Target target)
    : target(target), mesh(graph::getMesh(module)), module(module),
      top(OpBuilder::atBlockBegin(module.getBody())),
      builder(module.getContext()), loc(module.getLoc()) {}

void Emitter::beginProgram(StringAttr name) {
  builder.setInsertionPointToEnd(module.getBody());
  auto program = plan::ProgramOp::create(builder, loc, name);
  builder.setInsertionPointToEnd(&program.getRegion().emplaceBlock());
}

void Emitter::forEachTile(int64_t first, int64_t end, int64_t size,
                          function_ref<void(Tile)> emit) {
  int64_t count = (end - first) / size, rest = (end - first) % size;
  if (count > 0) {
    auto tiles = count > 1 ? plan::TilesOp::create(builder, loc, count, size)
                           : plan::TilesOp();
    OpBuilder::InsertionGuard afterTiles(builder);
    if (tiles)
      builder.createBlock(&tiles.getRegion());
    emit({first, size, /*repeats=*/count > 1});
  }
  if (rest > 0)
    emit({end - rest, rest, /*repeats=*/false});
}

View Emitter::allocate(OpBuilder &where, Type element, ArrayRef<int64_t> shape,
                       plan::BufferKind kind) {
  int64_t bytes =
      ShapedType::getNumElements(shape) * plan::getElementBytes(element);
  return View::dense(plan::BufferOp::create(where, loc, kind, bytes, nullptr),
                     element, shape);
}

View Emitter::temporary(Type element, ArrayRef<int64_t> shape,
                        plan::BufferKind kind) {
  return allocate(builder, element, shape, kind);
}

View Emitter::persistent(Type element, ArrayRef<int64_t> shape,
                         plan::BufferKind kind) {
  return allocate(top, element, shape, kind);
}

Value Emitter::materialise(OpBuilder &where, const View &view) {
  MLIRContext *context = where.getContext();
  int64_t bytes = plan::getElementBytes(view.element);
  bool shifts = !view.shiftAxes.empty();
  return plan::ViewOp::create(
      where, loc, view.buffer, view.offset * bytes, view.getLayout(),
      shifts ? graph::AxesAttr::get(context, view.shiftAxes) : nullptr,
      shifts ? view.shift * bytes : 0, view.step * bytes);
}

View Emitter::constant(DenseArrayAttr values) {
  View &view = constants[values];
  if (!view) {
    view = persistent(values.getElementType(), values.size(),
                      plan::BufferKind::Workspace);
    plan::ConstantOp::create(top, loc, materialise(top, view), values);
  }
  return view;
}

View Emitter::constant(ArrayRef<int32_t> values) {
  return constant(builder.getDenseI32ArrayAttr(values));
}

View Emitter::constantByRank(ArrayRef<int32_t> values,
                             ArrayRef<graph::Axis> axes) {
  int64_t ranks = mesh.getSize(axes);
  return constant(values)
      .unflatten(0, {ranks, std::ssize(values) / ranks})
      .selectByRank(axes);
}

View Emitter::input(StringRef name, RankedTensorType global, IntegerAttr window,
                    bool isBidirectional, IntegerAttr padToken) {
  constexpr int64_t alignment = 64;
  auto &[op, view] = inputs[name];
  if (op)
    return view;
  if (!inputBuffer)
    inputBuffer = plan::BufferOp::create(
        top, loc, plan::BufferKind::Activations, 0, nullptr);
  int64_t bytes = plan::getElementBytes(global.getElementType());
  view = View::dense(inputBuffer, global.getElementType(),
                     graph::getLocalShape(global, mesh));
  view.offset = inputBuffer.getBytesAttr().getInt() / bytes;
  inputBuffer.setBytes(
      llvm::alignTo((view.offset + view.size()) * bytes, alignment));
  op = plan::InputOp::create(top, loc, name, /*limit=*/nullptr, window,
                             isBidirectional, padToken, /*fallback=*/nullptr,
                             /*padding=*/nullptr, /*needed_by=*/nullptr,
                             materialise(top, view), global,
                             /*cut=*/nullptr);
  return view;
}

View Emitter::keyedInput(StringRef name, RankedTensorType global,
                         const KeyedInput &how) {
  View view = input(name, global);
  plan::InputOp op = inputs.at(name).first;
  if (how.fallback)
    op.setFallback(APFloat(*how.fallback));
  op.setPaddingAttr(how.padding);
  op.setNeededByAttr(how.neededBy);
  return view;
}

void Emitter::limitInput(StringRef name, int64_t limit) {
  plan::InputOp op = inputs.at(name).first;
  op.setLimit(std::min<uint64_t>(limit, op.getLimit().value_or(limit)));
}

void Emitter::parameter(graph::CheckpointAttr checkpoint, const View &view,
                        RankedTensorType global, bool isFrozen, Cut cut) {
  plan::ParameterOp::create(top, loc, checkpoint, isFrozen,
                            materialise(top, view), global, cut.axes,
                            cut.start);
}

void Emitter::output(StringRef name, const View &view, RankedTensorType global,
                     Cut cut) {
  plan::OutputOp::create(builder, loc, name, materialise(builder, view), global,
                         cut.axes, cut.start);
}

Value Emitter::materialiseArgument(const kernels::OperandSpec &operand,
                                   const View &view) {
  if (operand.effect != kernels::Effect::Scratch)
    return view ? materialise(builder, view) : Value();
  int64_t words = traitsOf(target).scratchWords;
  if (words == 0)
    return {};
  if (!scratch)
    scratch = persistent(f32(), words, plan::BufferKind::Workspace);
  return materialise(builder, scratch);
}

/// FP8 codes move four to a word.
static View asCopied(View view) {
  if (plan::getElementBytes(view.element) > 1)
    return view;
  view.element = IntegerType::get(view.element.getContext(), 32);
  for (int64_t &stride : MutableArrayRef(view.strides).drop_back())
    stride /= 4;
  for (int64_t *count :
       {&view.shape.back(), &view.offset, &view.shift, &view.step})
    *count /= 4;
  return view;
}

void Emitter::copy(const View &from, const View &to) {
  launch<kernels::Copy>({.from = asCopied(from), .to = asCopied(to)});
}

void Emitter::zero(const View &view) {
  launch<kernels::Zero>(
      {.to = view.isDense() ? view.flat().matrix(0) : view.tokens()});
}

void Emitter::scale(const View &from, const View &to, double factor) {
  launch<kernels::Scale>(
      {.x = from.flat().matrix(0), .y = to.flat().matrix(0), .factor = factor});
}

void Emitter::addTo(const View &sum, const View &term) {
  launch<kernels::Add>(
      {.a = sum.matrix(0), .b = term.matrix(0), .sum = sum.matrix(0)});
}

void Emitter::rope(const View &from, const View &to, const View &table,
                   bool inverse) {
  launch<kernels::Rope>(
      {.x = from, .table = table.tokens(), .y = to, .inverse = inverse});
}

void Emitter::collective(plan::CollectiveKind kind, ArrayRef<graph::Axis> axes,
                         const View &send, const View &receive) {
  Value from = materialise(builder, send), to = materialise(builder, receive);
  plan::CollectiveOp::create(builder, loc, kind,
                             graph::AxesAttr::get(builder.getContext(), axes),
                             from, to, plan::Stream::Compute, minTargets);
}

int64_t Emitter::takeHostBytes(int64_t bytes) {
  constexpr int64_t page = 4096;
  return std::exchange(hostBytes, hostBytes + llvm::alignTo(bytes, page));
}

View Emitter::persistentOnHost(int64_t elements) {
  View view = persistent(f32(), elements, plan::BufferKind::Optimizer);
  auto buffer = view.buffer.getDefiningOp<plan::BufferOp>();
  buffer.setOnHost(true);
  buffer.setOffset(takeHostBytes(buffer.getBytesAttr().getInt()));
  return view;
}

int64_t Emitter::offload(const View &view) {
  int64_t place =
      takeHostBytes(view.size() * plan::getElementBytes(view.element));
  plan::TransferOp::create(builder, loc, materialise(builder, makeDense(view)),
                           /*to_host=*/true, place);
  return place;
}

static int64_t getHostPlace(const View &view) {
  return view.buffer.getDefiningOp<plan::BufferOp>().getOffsetAttr().getInt() +
         view.offset * plan::getElementBytes(view.element);
}

View Emitter::bringToDevice(const View &view) {
  if (!view.isOnHost())
    return view;
  View copy = temporary(view.element, view.shape, plan::BufferKind::Optimizer);
  fetch(getHostPlace(view), copy);
  return copy;
}

void Emitter::sendHome(const View &copy, const View &view) {
  if (view.isOnHost())
    plan::TransferOp::create(builder, loc, materialise(builder, copy),
                             /*to_host=*/true, getHostPlace(view));
}

void Emitter::fetch(int64_t place, const View &view) {
  plan::TransferOp::create(builder, loc, materialise(builder, view),
                           /*to_host=*/false, place);
}

View Emitter::makeDense(const View &view) {
  if (view.isDense())
    return view;
  View dense = temporary(view.element, view.shape);
  copy(view, dense);
  return dense;
}

View Emitter::join(ArrayRef<View> matrices, size_t dim) {
  View joined = matrices.front();
  bool areAdjacent = true;
  for (const View &next : matrices.drop_front()) {
    areAdjacent &= joined.isFollowedBy(next, dim);
    joined.shape[dim] += next.shape[dim];
  }
  if (areAdjacent)
    return joined;
  joined = temporary(joined.element, joined.shape);
  int64_t start = 0;
  for (const View &part : matrices) {
    copy(part, joined.slice(dim, start, part.shape[dim]));
    start += part.shape[dim];
  }
  return joined;
}

} // namespace spcc::lowering
