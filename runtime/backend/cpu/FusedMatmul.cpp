// GEMMs with SwiGLU: a block of rows is multiplied, and then gated while it is
// still in the cache.

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {
namespace {

/// Each block packs the weights again, so it may not have too few rows.
int64_t chooseBlockRows(const Tensor &result) {
  constexpr int64_t blockBytes = 1 << 20, rowMultiple = 256;
  int64_t fitting = blockBytes / (result.shape[1] * sizeOf(result.dtype));
  return std::min(result.shape[0],
                  std::max<int64_t>(fitting / rowMultiple, 1) * rowMultiple);
}

/// The team's scratch is the GEMM's own. A rank runs one kernel at a time, so
/// its launches share this memory too.
std::shared_ptr<hwy::AlignedVector<std::byte>> shareBlock(size_t bytes) {
  thread_local std::weak_ptr<hwy::AlignedVector<std::byte>> latest;
  auto block = latest.lock();
  if (!block || block->size() < bytes)
    latest = block = std::make_shared<hwy::AlignedVector<std::byte>>(bytes);
  return block;
}

/// Calls `prepareBlock(rowsOf, tasks)` for each block, where `rowsOf` gives the
/// block's part of a matrix.
template <typename PrepareBlock>
Task prepareByBlocks(const Tensor &result, PrepareBlock prepareBlock) {
  std::vector<Task> tasks;
  int64_t rows = result.shape[0], step = chooseBlockRows(result);
  for (int64_t first = 0; first < rows; first += step)
    prepareBlock(
        [&](const Tensor &matrix) {
          return matrix.slice(0, first, std::min(step, rows - first));
        },
        tasks);
  return [tasks = std::move(tasks)] {
    for (const Task &task : tasks)
      task();
  };
}

Task prepareFused(const kernels::MatmulSwiGlu<Tensor> &call, Team &team) {
  const Tensor &weights = call.weights;
  int64_t width = weights.shape[1], depth = weights.shape[2];
  auto factor = [&](int64_t index) {
    return Tensor{weights.slice(0, index, 1).data,
                  weights.dtype,
                  {depth, width},
                  {1, depth}};
  };
  auto spare =
      call.up
          ? nullptr
          : shareBlock(chooseBlockRows(call.y) * width * sizeOf(weights.dtype));
  Task all = prepareByBlocks(call.y, [&](auto rowsOf, std::vector<Task> &to) {
    Tensor x = rowsOf(call.x), y = rowsOf(call.y);
    Tensor gate = spare ? y : rowsOf(call.gate);
    Tensor up = spare ? Tensor{spare->data(), y.dtype, y.shape, {width, 1}}
                      : rowsOf(call.up);
    to.push_back(prepareKernel(
        kernels::Matmul<Tensor>{.a = x, .b = factor(0), .c = gate}, team));
    to.push_back(prepareKernel(
        kernels::Matmul<Tensor>{.a = x, .b = factor(1), .c = up}, team));
    to.push_back(prepareKernel(kernels::SwiGlu<Tensor>{gate, up, y}, team));
  });
  return [all = std::move(all), spare] { all(); };
}

Task prepareFused(const kernels::MatmulSwiGluGrad<Tensor> &call, Team &team) {
  return prepareByBlocks(call.dup, [&](auto rowsOf, std::vector<Task> &to) {
    Tensor dup = rowsOf(call.dup);
    to.push_back(prepareKernel(kernels::Matmul<Tensor>{.a = rowsOf(call.dout),
                                                       .b = call.weights,
                                                       .c = dup},
                               team));
    to.push_back(
        prepareKernel(kernels::SwiGluGrad<Tensor>{.gate = rowsOf(call.gate),
                                                  .up = rowsOf(call.up),
                                                  .dy = dup,
                                                  .dgate = rowsOf(call.dgate),
                                                  .dup = dup},
                      team));
  });
}

} // namespace

Task prepareKernel(const kernels::FusedMatmulKernel<Tensor> &call, Team &team) {
  return std::visit(
      [&](const auto &kernel) { return prepareFused(kernel, team); }, call);
}

} // namespace sprun::cpu
