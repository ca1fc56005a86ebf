// Chooses who computes a GEMM, by the instruction set and the layout.

#include "backend/cpu/Matmul.h"

#include "backend/cpu/OneDnn.h"

#include <hwy/base.h>
#include <hwy/targets.h>

namespace sprun::cpu {
namespace {

/// The stride of a dimension of extent 1 is arbitrary, and oneDNN needs one
/// that spans the other dimension.
OneDnnMatmul::Layout describe(const Tensor &matrix) {
  using Type = dnnl::memory::data_type;
  return {matrix.shape, matrix.dtype == DType::F32 ? Type::f32 : Type::bf16,
          isRowMajor(matrix)
              ? matrix.strides
              : Shape{1, std::max(matrix.strides[1], matrix.shape[0])}};
}

/// With AMX, oneDNN is fast only in a forward pass's layout, where the depth is
/// the fast dimension of both operands. On AMD's cores ours is always faster.
bool prefersBlocks(const kernels::Matmul<Tensor> &call, const Team &team) {
  if (call.a.dtype != DType::BF16)
    return false;
  if (team.hasAmx())
    return !isRowMajor(call.a) || isRowMajor(call.b);
  return (hwy::SupportedTargets() & HWY_AVX3_ZEN4) != 0;
}

/// Empty if oneDNN has no fast code for it on this CPU.
Task prepareWithOneDnn(const kernels::Matmul<Tensor> &call, Team &team) {
  std::optional<OneDnnMatmul> gemm = OneDnnMatmul::make(
      describe(call.a), describe(call.b), describe(call.c), call.accumulate);
  if (!gemm)
    return {};
  team.reserve(gemm->scratchBytes() / team.size() + 1);
  return [gemm = *gemm, a = call.a.data, b = call.b.data, c = call.c.data,
          &team] { gemm.run(a, b, c, team.scratch<char>(0)); };
}

} // namespace

BlockCounts countBlocks(const Shape &result, int64_t maxRows,
                        int64_t maxColumns, int threads) {
  int64_t down = hwy::DivCeil(result[0], maxRows);
  int64_t across = hwy::DivCeil(result[1], maxColumns);
  // With few blocks, a thread that had one less would idle for long.
  while (down * across % threads != 0 && down * across < int64_t{4} * threads)
    ++(result[0] / down >= result[1] / across ? down : across);
  return {down, across};
}

Task prepareKernel(const kernels::Matmul<Tensor> &call, Team &team) {
  if (prefersBlocks(call, team))
    return prepareBlockedProduct(call, team);
  if (Task task = prepareWithOneDnn(call, team))
    return task;
  return prepareWidenedProduct(call, team);
}

} // namespace sprun::cpu
