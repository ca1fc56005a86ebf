// The CPU's kernels. schema/kernels declares their arguments and what they
// compute.

#ifndef SPRUN_BACKEND_CPU_KERNELS_H
#define SPRUN_BACKEND_CPU_KERNELS_H

#include "backend/Backend.h"
#include "backend/cpu/Team.h"
#include "support/BFloat16.h"

namespace sprun::cpu {

/// Those that have vector code choose the best version that this CPU can run.
Task prepareKernel(const kernels::MovementKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::ElementwiseKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::Matmul<Tensor> &call, Team &team);
Task prepareKernel(const kernels::FusedMatmulKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::Fp8Matmul<Tensor> &call, Team &team);
Task prepareKernel(const kernels::Fp8Transpose<Tensor> &call, Team &team);
Task prepareKernel(const kernels::NormKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::ActivationKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::MaskTiles<Tensor> &call, Team &team);
Task prepareKernel(const kernels::FlashMask<Tensor> &call, Team &team);
Task prepareKernel(const kernels::FlashMaskGrad<Tensor> &call, Team &team);
Task prepareKernel(const kernels::ShortConvKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::DeltaRuleKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::RoutingKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::SortedRowsKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::GroupedProductKernel<Tensor> &call,
                   Team &team);
Task prepareKernel(const kernels::LossKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::LogProbsKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::RankingKernel<Tensor> &call, Team &team);
Task prepareKernel(const kernels::OptimizerKernel<Tensor> &call, Team &team);

template <typename Call>
using KernelFunction = void (*)(const std::type_identity_t<Call> &, Team &);

template <typename Call>
Task makeTask(const Call &call, Team &team, KernelFunction<Call> run) {
  return [call, &team, run] { run(call, team); };
}

/// Runs `bf16` if any operand is in bf16, and otherwise `f32`.
template <typename Call>
Task makeTask(const Call &call, Team &team, KernelFunction<Call> f32,
              KernelFunction<Call> bf16) {
  bool hasBf16 = false;
  kernels::forEachOperand(call, [&](const auto &, const Tensor &operand) {
    hasBf16 |= operand.dtype == DType::BF16;
  });
  return makeTask(call, team, hasBf16 ? bf16 : f32);
}

/// The rows of a table that a rank holds, from a kernel's `range` argument.
struct RowRange {
  RowRange(const Tensor &range, int64_t rows)
      : first(range ? range.at<int32_t>()[0] : 0),
        count(range ? std::clamp<int64_t>(range.at<int32_t>()[1], 0, rows)
                    : rows) {}

  /// The local row of a global index, or -1.
  int64_t find(int64_t index) const {
    return index >= first && index - first < count ? index - first : -1;
  }

  int64_t first, count;
};

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_KERNELS_H
