// A matmul through cuBLASLt, with every choice open to a test.

#ifndef SPCC_TEST_EMULATOR_HOST_TESTS_PRODUCT_H
#define SPCC_TEST_EMULATOR_HOST_TESTS_PRODUCT_H

#include "host/tests/Support.h"

#include <cublasLt.h>
#include <cuda_bf16.h>

inline void check(cublasStatus_t status) {
  expect(status == CUBLAS_STATUS_SUCCESS, cublasLtGetStatusName(status));
}

struct Matrix {
  void *data;
  cudaDataType type;
  int rows, columns, leading;
  bool isTransposed = false;
  /// In FP8: one scale, or with `hasScalesByLine` one for each row of op(A) or
  /// each column of op(B).
  const float *scales = nullptr;
  bool hasScalesByLine = false;
};

struct Product {
  Matrix a, b, d;
  float beta = 0;
  int batches = 1;
  uint32_t alignment = 16;
  void *workspace = nullptr;
  uint64_t workspaceBytes = 0;

  /// The first status that is not a success, if there is one.
  cublasStatus_t run() const;
};

/// Compares with sums of small integers, which are exact in any order. Every
/// matrix has padding between its columns, which must stay as it was.
bool multipliesExactly(bool transposesA, bool transposesB, cudaDataType result,
                       float beta, int batches);

/// Of two 32 by 32 matrices of ones in E4M3, into f32. Each row of op(A) has
/// the scale 2, and column j of op(B) has j.
Product makeFp8Product();
bool hasFp8Result(const Product &product);

#endif // SPCC_TEST_EMULATOR_HOST_TESTS_PRODUCT_H
