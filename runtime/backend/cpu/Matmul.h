#ifndef SPRUN_BACKEND_CPU_MATMUL_H
#define SPRUN_BACKEND_CPU_MATMUL_H

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {

inline bool isRowMajor(const Tensor &matrix) {
  return matrix.strides[1] == 1 && matrix.strides[0] >= matrix.shape[1];
}

/// For bf16 operands whose slow dimension is the depth, with a result in f32,
/// as in a weight's gradient. Empty on a CPU where oneDNN is as fast.
Task prepareOuterProducts(const kernels::Matmul<Tensor> &call, Team &team);

/// For any GEMM. It is used where oneDNN has only reference code.
Task prepareWidenedProduct(const kernels::Matmul<Tensor> &call, Team &team);

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MATMUL_H
