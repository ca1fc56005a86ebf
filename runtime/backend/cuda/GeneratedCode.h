// A plan's own kernels, which the driver compiles from their PTX.

#ifndef SPRUN_BACKEND_CUDA_GENERATEDCODE_H
#define SPRUN_BACKEND_CUDA_GENERATEDCODE_H

#include "backend/Backend.h"
#include "backend/cuda/Check.h"
#include "backend/cuda/Launch.h"

namespace sprun::cuda {

class GeneratedCode {
public:
  explicit GeneratedCode(const Plan &plan);

  void add(const kernels::Generated<Tensor> &call, Launcher &launcher) const;

private:
  const Plan &plan;
  /// The driver may read it for as long as the library is loaded.
  std::string ptx;
  Owned<cudaLibrary_t, cudaLibraryUnload> library;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_GENERATEDCODE_H
