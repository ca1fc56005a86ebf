// Dense GEMMs in bf16, for which our own packing is faster than oneDNN's.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/BlockedProduct.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Gemm-inl.h"
#include "backend/cpu/Matmul.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename Result>
void blockedProduct(const kernels::Matmul<Tensor> &call, Team &team) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  int64_t depth = a.shape[1];
  Lines<BFloat16> left{a.at<BFloat16>(), c.shape[0], depth, a.strides[0],
                       a.strides[1]};
  Lines<BFloat16> right{b.at<BFloat16>(), c.shape[1], depth, b.strides[1],
                        b.strides[0]};
  GemmLimits limits = gemmLimits(a.dtype, team);
  BlockCounts counts =
      countBlocks(c.shape, limits.maxRows, limits.maxColumns, team.size());
  int64_t rows = roundUp(hwy::DivCeil(left.count, counts.down), limits.rowUnit);
  int64_t columns =
      roundUp(hwy::DivCeil(right.count, counts.across), limits.columnUnit);
  int64_t down = hwy::DivCeil(left.count, rows);
  auto blockAt = [&](int64_t index) {
    int64_t row = index % down * rows, column = index / down * columns;
    return GemmBlock<BFloat16, Result>{
        left.part(row, rows, 0, depth),
        right.part(column, columns, 0, depth),
        {c.at<Result>(row, column), c.strides[0]},
        /*bias=*/nullptr,
        call.accumulate};
  };
  computeBlocks(team, down * hwy::DivCeil(right.count, columns), blockAt,
                [](int64_t) {});
}

Task taskForBlockedProduct(const kernels::Matmul<Tensor> &call, Team &team) {
  team.reserve(gemmLimits(call.a.dtype, team).scratchBytes);
  return makeTask(call, team,
                  call.c.dtype == DType::F32 ? blockedProduct<float>
                                             : blockedProduct<BFloat16>);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForBlockedProduct);
Task prepareBlockedProduct(const kernels::Matmul<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForBlockedProduct)(call, team);
}
} // namespace sprun::cpu
#endif
