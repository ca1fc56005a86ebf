#ifndef SPRUN_BACKEND_CPU_MATMUL_H
#define SPRUN_BACKEND_CPU_MATMUL_H

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {

inline bool isRowMajor(const Tensor &matrix) {
  return matrix.strides[1] == 1 && matrix.strides[0] >= matrix.shape[1];
}

/// Whether it adds to f32 the product of bf16 operands that are both stored
/// with the depth as their slow dimension.
bool sumsOuterProducts(const KernelCall &call);

/// Empty if oneDNN has no fast code for it on this CPU.
Task prepareMatmul(const KernelCall &call, Team &team);

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MATMUL_H
