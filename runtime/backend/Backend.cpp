#include "backend/Backend.h"

#include "support/Module.h"

#include <cstdlib>

namespace sprun {

static void *findCpuBackend(const HostShare &share) {
  pinToOwnCores(share);
  // OpenMP reads this as it loads. By default a thread spins for milliseconds
  // at each barrier, which stalls a job whose cores other programs also use.
  if (!std::getenv("OMP_WAIT_POLICY"))
    ::setenv("GOMP_SPINCOUNT", "50000", /*replace=*/0);
  return loadModuleSymbol("cpu", "sprunCreateCpuBackend");
}

static void *findCudaBackend(Target target) {
  try {
    return loadModuleSymbol("cuda", "sprunCreateCudaBackend");
  } catch (const Error &error) {
    throw badInput("the plan is for {} GPUs, and {}. Run it where CUDA, cuBLAS "
                   "and NCCL are installed, or compile with --target cpu.",
                   nameOf(target), error.what());
  }
}

std::unique_ptr<Backend> loadBackend(const BackendOptions &options) {
  auto *create = reinterpret_cast<Backend *(*)(const BackendOptions &)>(
      isGpu(options.target) ? findCudaBackend(options.target)
                            : findCpuBackend(options.share));
  return std::unique_ptr<Backend>(create(options));
}

} // namespace sprun
