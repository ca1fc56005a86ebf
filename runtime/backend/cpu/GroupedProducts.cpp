// GEMMs over the experts' runs of rows, whose sizes change with every launch.
// Threads take blocks of all experts' results from one queue.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/GroupedProducts.cpp"
#include <hwy/foreach_target.h>

#include "backend/Routing.h"
#include "backend/cpu/Gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

struct ExpertBlock {
  int64_t expert, row, rows, column, columns;
};

/// Cuts the experts' results into blocks. Expert e's has rowsOf(e) rows.
class BlockQueue {
public:
  BlockQueue(int64_t experts, GemmLimits limits)
      : firstBands(experts + 1), limits(limits) {}

  /// Computes describe(block) for each, and then calls finish(block).
  template <typename RowsOf, typename Describe, typename Finish>
  void run(Team &team, const RowsOf &rowsOf, int64_t columns,
           const Describe &describe, const Finish &finish) {
    for (size_t expert = 0; expert + 1 < firstBands.size(); ++expert)
      firstBands[expert + 1] =
          firstBands[expert] + hwy::DivCeil(rowsOf(expert), limits.maxRows);
    int64_t bands = firstBands.back();
    if (bands == 0)
      return;
    // With few blocks, a thread that had one less would idle for long.
    int64_t wanted = hwy::DivCeil(int64_t{4} * team.size(), bands);
    int64_t width =
        std::min(evenPart(columns, limits.maxColumns, limits.columnUnit),
                 roundUp(hwy::DivCeil(columns, wanted), limits.columnUnit));
    int64_t across = hwy::DivCeil(columns, width);
    auto blockAt = [&](int64_t index) {
      int64_t band = index / across, column = index % across * width;
      int64_t expert =
          std::ranges::upper_bound(firstBands, band) - firstBands.begin() - 1;
      int64_t rows = rowsOf(expert);
      int64_t height = evenPart(rows, limits.maxRows, limits.rowUnit);
      int64_t row = (band - firstBands[expert]) * height;
      return ExpertBlock{expert, row, std::min(height, rows - row), column,
                         std::min(width, columns - column)};
    };
    computeBlocks(
        team, bands * across,
        [&](int64_t index) { return describe(blockAt(index)); },
        [&](int64_t index) { finish(blockAt(index)); });
  }

private:
  std::vector<int64_t> firstBands;
  GemmLimits limits;
};

template <typename T>
void groupedProduct(const kernels::GroupedMatmul<Tensor> &call,
                    BlockQueue &queue, Team &team) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  ExpertRuns runs(call.offsets, a);
  auto describe = [&](ExpertBlock block) {
    int64_t row = runs.start(block.expert) + block.row;
    return GemmBlock<T, T>{
        {a.at<T>(row), block.rows, a.shape[1], a.strides[0], 1},
        {b.at<T>(block.expert, 0, block.column), block.columns, b.shape[1],
         b.strides[2], b.strides[1]},
        {c.at<T>(row, block.column), c.strides[0]},
        call.bias ? call.bias.at<float>(block.expert, block.column) : nullptr,
        static_cast<bool>(call.accumulate)};
  };
  queue.run(
      team, [&](int64_t expert) -> int64_t { return runs.rows(expert); },
      c.shape[1], describe, [](ExpertBlock) {});
}

template <typename T>
void addRowSums(Lines<T> from, float *sums) {
  for (int64_t row = 0; row < from.depth; ++row)
    for (Lanes at : over(from.count))
      store(load(sums, at) + load(from.data + row * from.depthStride, at), sums,
            at);
}

template <typename T>
void groupedProduct(const kernels::GroupedWeightGrad<Tensor> &call,
                    BlockQueue &queue, Team &team) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  ExpertRuns runs(call.offsets, a);
  auto describe = [&](ExpertBlock block) {
    int64_t start = runs.start(block.expert), depth = runs.rows(block.expert);
    return GemmBlock<T, float>{
        {a.at<T>(start, block.row), block.rows, depth, 1, a.strides[0]},
        {b.at<T>(start, block.column), block.columns, depth, 1, b.strides[0]},
        {c.at<float>(block.expert, block.row, block.column), c.strides[1]},
        /*bias=*/nullptr,
        /*accumulates=*/true};
  };
  auto sumBias = [&](ExpertBlock block) {
    if (call.bias && block.column == 0)
      addRowSums(describe(block).left,
                 call.bias.at<float>(block.expert, block.row));
  };
  queue.run(
      team, [&](int64_t expert) { return runs.rows(expert) ? c.shape[1] : 0; },
      c.shape[2], describe, sumBias);
}

Task taskForGroupedProduct(const kernels::GroupedProductKernel<Tensor> &any,
                           Team &team) {
  auto prepare = [&](const auto &call) -> Task {
    GemmLimits limits = gemmLimits(call.a.dtype, team);
    team.reserve(limits.scratchBytes);
    BlockQueue queue(call.offsets.shape[0] - 1, limits);
    return [call, &team, queue]() mutable {
      if (call.a.dtype == DType::F32)
        groupedProduct<float>(call, queue, team);
      else
        groupedProduct<BFloat16>(call, queue, team);
    };
  };
  return std::visit(prepare, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForGroupedProduct);
Task prepareKernel(const kernels::GroupedProductKernel<Tensor> &call,
                   Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForGroupedProduct)(call, team);
}
} // namespace sprun::cpu
#endif
