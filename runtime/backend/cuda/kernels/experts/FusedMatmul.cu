// GEMMs with SwiGLU in their epilogues, as grouped GEMMs of one group.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/experts/GroupedProduct.cuh"

namespace sprun::cuda {
namespace {

/// Nothing reads its offsets.
ExpertRuns asOneRun(const Tensor &rows) { return {{.shape = {2}}, rows}; }

GroupedProduct asProduct(const kernels::MatmulSwiGlu<Tensor> &call,
                         const Launcher &launcher) {
  return {.kind = Product::SwiGlu,
          .runs = asOneRun(call.x),
          .a = asMatrix(call.x, launcher),
          .b = asMatrices<Bf16>(call.weights, 0, 1, 2, launcher),
          .rounded = asMatrix(call.y, launcher),
          .gate = asMatrix(call.gate, launcher),
          .up = asMatrix(call.up, launcher)};
}

GroupedProduct asProduct(const kernels::MatmulSwiGluGrad<Tensor> &call,
                         const Launcher &launcher) {
  return {.kind = Product::SwiGluGrad,
          .runs = asOneRun(call.dout),
          .a = asMatrix(call.dout, launcher),
          .b = asMatrix(call.weights, launcher),
          .rounded = asMatrix(call.dgate, launcher),
          .gate = asMatrix(call.gate, launcher),
          .up = asMatrix(call.up, launcher),
          .upGrad = asMatrix(call.dup, launcher)};
}

} // namespace

void addKernel(const kernels::FusedMatmulKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit(
      [&](const auto &kernel) {
        addGroupedProduct(asProduct(kernel, launcher), launcher);
      },
      call);
}

} // namespace sprun::cuda
