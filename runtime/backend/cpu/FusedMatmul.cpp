#include "backend/cpu/Kernels.h"
#include "support/Error.h"

namespace sprun::cpu {

Task prepareKernel(const kernels::FusedMatmulKernel<Tensor> &, Team &) {
  throw failure("the CPU backend has no fused GEMM");
}

} // namespace sprun::cpu
