#include "plan/Fusions.h"

#include "plan/BufferUses.h"
#include "plan/LaunchArguments.h"
#include "schema/kernels/AnyKernel.h"

namespace sprun {
namespace {

using Gemm = kernels::Matmul<const View *>;

/// The reverse of `matchLaunch`. It copies the views.
template <template <typename> class Kernel>
Launch makeLaunch(const Kernel<const View *> &call) {
  Launch launch;
  launch.kernel = call.name;
  kernels::forEachOperand(
      call, [&](const kernels::OperandSpec &spec, const View *view) {
        if (!view)
          return;
        Argument &argument =
            (spec.isWritten() ? launch.writes : launch.reads).emplace_back();
        argument.name = spec.name;
        argument.view = std::make_unique<View>(*view);
      });
  kernels::forEachScalar(
      call, [&](const kernels::ScalarSpec &spec, const auto &field) {
        if (std::optional<double> value = kernels::encodeScalar(field))
          launch.scalars.push_back({{}, std::string(spec.name), *value});
      });
  return launch;
}

View reshape(View view, const Shape &shape, const Shape &strides) {
  view.shape = shape;
  view.strides = strides;
  return view;
}

View sliceMatrix(View view, size_t dim, int64_t start, int64_t length) {
  view.offset += start * view.strides[dim] * sizeOf(view.dtype);
  view.shape[dim] = length;
  return view;
}

/// One matrix of both, if each row of `up` follows that of `gate`.
std::optional<View> joinColumns(const View &gate, const View &up) {
  int64_t width = gate.shape[1];
  if (up.buffer != gate.buffer || up.strides != gate.strides ||
      up.offset != gate.offset + width * sizeOf(gate.dtype))
    return std::nullopt;
  return sliceMatrix(gate, 1, 0, 2 * width);
}

class FusionFinder {
public:
  FusionFinder(const Program &program, std::span<const schema::Buffer> buffers)
      : instructions(program.instructions), buffers(buffers), uses(program) {}

  std::optional<Fusion> findAt(size_t index) const {
    const Launch *launch = instructions[index].action.AsLaunch();
    if (!launch)
      return std::nullopt;
    if (auto call = matchLaunch<kernels::SwiGlu>(*launch))
      return fuse(*call, index);
    if (auto call = matchLaunch<kernels::SwiGluGrad>(*launch))
      return fuse(*call, index);
    return std::nullopt;
  }

private:
  /// A GEMM that writes a product's rows from `top` on.
  struct Chunk : Gemm {
    View rowsOf(const View *matrix) const {
      return sliceMatrix(*matrix, 0, top, c->shape[0]);
    }

    size_t index;
    int64_t top;
  };

  std::optional<Fusion> fuse(const kernels::SwiGlu<const View *> &call,
                             size_t index) const {
    std::optional<View> product = joinColumns(*call.gate, *call.up);
    if (!product || !isFirstUse(*call.y, index))
      return std::nullopt;
    bool stores = isNeededAfter(*product, index);
    Fusion fusion{.activation = index};
    for (const Chunk &chunk : findChunks(*product, index)) {
      int64_t width = call.y->shape[1], depth = chunk.a->shape[1];
      if (chunk.b->strides != Shape{1, depth})
        return std::nullopt;
      View weights =
          reshape(*chunk.b, {2, width, depth}, {width * depth, depth, 1});
      View gate = chunk.rowsOf(call.gate), up = chunk.rowsOf(call.up);
      View y = chunk.rowsOf(call.y);
      fusion.parts.push_back(
          {chunk.index, makeLaunch<kernels::MatmulSwiGlu>(
                            {chunk.a, &weights, stores ? &gate : nullptr,
                             stores ? &up : nullptr, &y})});
    }
    return fusion.parts.empty() ? std::nullopt : std::optional(fusion);
  }

  std::optional<Fusion> fuse(const kernels::SwiGluGrad<const View *> &call,
                             size_t index) const {
    if (isNeededAfter(*call.dy, index) || !isFirstUse(*call.dgate, index) ||
        !isFirstUse(*call.dup, index))
      return std::nullopt;
    Fusion fusion{.activation = index};
    bool canWait = true;
    for (const Chunk &chunk : findChunks(*call.dy, index)) {
      if (!isDense(chunk.b->shape, chunk.b->strides))
        return std::nullopt;
      auto changes = [&](const View *view) {
        return std::ranges::any_of(uses.find(*view, chunk.index, index),
                                   &BufferUses::Use::isWrite);
      };
      fusion.isLate |= changes(call.gate) || changes(call.up);
      canWait &= !changes(chunk.a) && !changes(chunk.b);
      View gate = chunk.rowsOf(call.gate), up = chunk.rowsOf(call.up);
      View dgate = chunk.rowsOf(call.dgate), dup = chunk.rowsOf(call.dup);
      fusion.parts.push_back(
          {chunk.index, makeLaunch<kernels::MatmulSwiGluGrad>(
                            {chunk.a, chunk.b, &gate, &up, &dgate, &dup})});
    }
    if (fusion.parts.empty() || (fusion.isLate && !canWait))
      return std::nullopt;
    return fusion;
  }

  /// The GEMMs that write all of a product, from top to bottom. It is empty if
  /// anything else touches the product before its reader, as a bias or an
  /// adapter does.
  std::vector<Chunk> findChunks(const View &product, size_t reader) const {
    std::vector<Chunk> chunks;
    int64_t top = 0;
    for (const BufferUses::Use &use : uses.find(product, 0, reader)) {
      const Instruction &instruction = instructions[use.instruction];
      const Launch *launch = instruction.action.AsLaunch();
      std::optional<Gemm> gemm =
          launch ? matchLaunch<kernels::Matmul>(*launch) : std::nullopt;
      if (!gemm || gemm->c != use.view || gemm->accumulate ||
          gemm->a->dtype != product.dtype || gemm->a->strides[1] != 1 ||
          instruction.min_targets != instructions[reader].min_targets ||
          isShifted(*launch))
        return {};
      const View &written = *gemm->c;
      View rows = sliceMatrix(product, 0, top, written.shape[0]);
      if (std::tie(written.offset, written.shape, written.strides) !=
          std::tie(rows.offset, rows.shape, rows.strides))
        return {};
      chunks.push_back({*gemm, use.instruction, top});
      top += written.shape[0];
    }
    if (top != product.shape[0] ||
        isShifted(*instructions[reader].action.AsLaunch()))
      return {};
    return chunks;
  }

  static bool isShifted(const Launch &launch) {
    auto shifts = [](const Argument &own) { return own.view->shift_bytes; };
    return std::ranges::any_of(launch.reads, shifts) ||
           std::ranges::any_of(launch.writes, shifts);
  }

  /// If so, the result can be written at any earlier time.
  bool isFirstUse(const View &result, size_t writer) const {
    return uses.find(result, 0, writer).empty() &&
           std::ranges::all_of(uses.find(result, writer, writer + 1),
                               &BufferUses::Use::isWrite);
  }

  bool isNeededAfter(const View &view, size_t index) const {
    return buffers[view.buffer].lasts() || !uses.find(view, index + 1).empty();
  }

  std::span<const Instruction> instructions;
  std::span<const schema::Buffer> buffers;
  BufferUses uses;
};

View makeTemporary(uint32_t number, DType dtype, const Shape &shape) {
  View view;
  view.buffer = UINT32_MAX - number;
  view.dtype = dtype;
  return reshape(view, shape,
                 shape.size() == 1 ? Shape{1} : Shape{shape[1], 1});
}

} // namespace

bool isFusedKernel(std::string_view kernel) {
  return kernel == kernels::MatmulSwiGlu<int>::name ||
         kernel == kernels::MatmulSwiGluGrad<int>::name;
}

std::vector<Fusion> findFusions(const Program &program,
                                std::span<const schema::Buffer> buffers) {
  FusionFinder finder(program, buffers);
  std::vector<Fusion> fusions;
  for (size_t index = 0; index < program.instructions.size(); ++index)
    if (std::optional<Fusion> fusion = finder.findAt(index))
      fusions.push_back(std::move(*fusion));
  return fusions;
}

UnfusedLaunches unfuse(const Launch &fused, Target target) {
  auto multiply = [&](const View &a, const View &b, const View &c) {
    int64_t words = traitsOf(target).scratchWords;
    View scratch = makeTemporary(0, DType::F32, {words});
    return makeLaunch<kernels::Matmul>(
        {&a, &b, &c, words > 0 ? &scratch : nullptr});
  };
  if (auto call = matchLaunch<kernels::MatmulSwiGluGrad>(fused)) {
    View dy = makeTemporary(1, call->dup->dtype, call->dup->shape);
    return {multiply(*call->dout, *call->weights, dy),
            makeLaunch<kernels::SwiGluGrad>(
                {call->gate, call->up, &dy, call->dgate, call->dup})};
  }
  auto call = *matchLaunch<kernels::MatmulSwiGlu>(fused);
  int64_t width = call.y->shape[1], depth = call.x->shape[1];
  View product = (call.gate ? joinColumns(*call.gate, *call.up) : std::nullopt)
                     .value_or(makeTemporary(1, call.y->dtype,
                                             {call.y->shape[0], 2 * width}));
  View gate = sliceMatrix(product, 1, 0, width);
  View up = sliceMatrix(product, 1, width, width);
  return {multiply(*call.x,
                   reshape(*call.weights, {depth, 2 * width}, {1, depth}),
                   product),
          makeLaunch<kernels::SwiGlu>({&gate, &up, call.y})};
}

} // namespace sprun
