// The arithmetic of a matmul, which sums in f32.

#ifndef SPCC_TEST_EMULATOR_HOST_CUBLASLT_GEMM_H
#define SPCC_TEST_EMULATOR_HOST_CUBLASLT_GEMM_H

#include "host/cublaslt/Problem.h"

#include <cstddef>

namespace emulator {

struct Operands {
  float alpha, beta;
  const std::byte *a, *b, *c;
  std::byte *d;
};

/// Does not read C when beta is zero.
void multiply(const Problem &problem, Operands operands);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_CUBLASLT_GEMM_H
