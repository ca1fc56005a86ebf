#include "backend/cuda/Kernels.h"

namespace sprun::cuda {

void addKernel(const kernels::FusedMatmulKernel<Tensor> &, Launcher &launcher) {
  launcher.require(false, "a fused GEMM");
}

} // namespace sprun::cuda
