// A matmul, as read back from the descriptors that the real cuBLASLt made.

#ifndef SPCC_TEST_EMULATOR_HOST_CUBLASLT_PROBLEM_H
#define SPCC_TEST_EMULATOR_HOST_CUBLASLT_PROBLEM_H

#include <cublasLt.h>

namespace emulator {

/// Column-major. The strides count elements.
struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int64_t batches, batchStride;

  bool operator==(const Layout &) const = default;

  int64_t elementBytes() const {
    return type == CUDA_R_32F ? 4 : type == CUDA_R_16BF ? 2 : 1;
  }
  /// From the first element to past the last.
  int64_t bytes() const {
    return ((batches - 1) * batchStride + (columns - 1) * leading + rows) *
           elementBytes();
  }
  int64_t columnOffset(int64_t batch, int64_t column) const {
    return (batch * batchStride + column * leading) * elementBytes();
  }
};

/// What multiplies the codes of a matrix in FP8.
struct Scales {
  float operator[](int64_t line) const {
    return values ? values[count > 1 ? line : 0] : 1;
  }

  /// On the device, or null for 1.
  const float *values = nullptr;
  /// 1, or else one for each of op(A)'s rows, or of op(B)'s columns.
  int64_t count = 1;
};

/// D = alpha op(A) op(B) + beta C.
struct Problem {
  bool transposesA, transposesB;
  Layout a, b, c, d;
  Scales aScales, bScales;

  int64_t depth() const { return transposesA ? a.rows : a.columns; }
};

/// Refuses what cuBLASLt refuses, and faults on what is not emulated.
Problem readProblem(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                    cublasLtMatrixLayout_t d);

/// How many the product plans to fill.
int readMultiprocessors(cublasLtMatmulDesc_t operation);

/// What a program promised the heuristic, and the algorithm may rely on.
struct Promises {
  uint64_t workspaceBytes;
  /// Of A, B, C and D.
  uint32_t alignments[4];
};

Promises readPromises(cublasLtMatmulPreference_t preference);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_CUBLASLT_PROBLEM_H
