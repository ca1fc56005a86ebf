// GEMMs, by cuBLASLt.

#ifndef SPRUN_BACKEND_CUDA_MATMUL_H
#define SPRUN_BACKEND_CUDA_MATMUL_H

#include "backend/Tensor.h"
#include "backend/cuda/Check.h"
#include "schema/kernels/Fp8.h"
#include "schema/kernels/Matmul.h"

#include <cublasLt.h>

#include <map>

namespace sprun::cuda {

/// Either kind of GEMM.
struct Product : kernels::Matmul<Tensor> {
  explicit Product(const Matmul &call) : Matmul(call) {}
  explicit Product(const kernels::Fp8Matmul<Tensor> &call);

  bool hasScalesByRow() const { return bScales && bScales.shape[0] > 1; }

  /// Only in FP8.
  Tensor aScales, bScales;
  bool fastAccumulation = false;
};

class Matmuls {
public:
  Matmuls();

  /// The call's `algorithm` is a place in the library's list for its shape.
  /// Nothing is timed here, since two runs could then round differently. It
  /// plans for that many `multiprocessors`, or with 0 for all.
  Task prepare(const Product &call, int multiprocessors, cudaStream_t stream);
  int64_t countAlgorithms(const Product &call);

private:
  struct Gemm;
  using Algorithms = std::vector<cublasLtMatmulAlgo_t>;

  /// The heuristic's best, up to `wanted` and at least one.
  const Algorithms &listAlgorithms(const Gemm &gemm, int wanted);

  Owned<cublasLtHandle_t, cublasLtDestroy> handle;
  std::map<std::pair<std::vector<int64_t>, int>, Algorithms> lists;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_MATMUL_H
