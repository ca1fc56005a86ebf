#ifndef SPRUN_BACKEND_CPU_MATMUL_H
#define SPRUN_BACKEND_CPU_MATMUL_H

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {

inline bool isRowMajor(const Tensor &matrix) {
  return matrix.strides[1] == 1 && matrix.strides[0] >= matrix.shape[1];
}

struct BlockCounts {
  int64_t down, across;
};

/// Cuts a result into the largest blocks that threads can share evenly.
BlockCounts countBlocks(const Shape &result, int64_t maxRows,
                        int64_t maxColumns, int threads);

/// For bf16 operands, on a CPU that multiplies them as they are.
Task prepareBlockedProduct(const kernels::Matmul<Tensor> &call, Team &team);

/// For any GEMM. It is used where oneDNN has only reference code.
Task prepareWidenedProduct(const kernels::Matmul<Tensor> &call, Team &team);

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MATMUL_H
