#include "backend/cuda/Kernels.h"

namespace sprun::cuda {

void addKernel(const kernels::ShortConvKernel<Tensor> &, Launcher &launcher) {
  launcher.require(false, "a kernel that this build lacks");
}

void addKernel(const kernels::DeltaRuleKernel<Tensor> &, Launcher &launcher) {
  launcher.require(false, "a kernel that this build lacks");
}

} // namespace sprun::cuda
