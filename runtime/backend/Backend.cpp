#include "backend/Backend.h"

#include "support/Module.h"
#include "support/Text.h"

#include <cstdlib>

namespace sprun {

std::unique_ptr<Backend> loadBackend(std::string_view target,
                                     const BackendOptions &options) {
  if (target != "cpu")
    throw badInput("the plan is for the target '{}', and this sprun runs only "
                   "cpu plans",
                   printable(target));
  // OpenMP reads this as it loads. By default a thread spins for milliseconds
  // at each barrier, which stalls a job whose cores other programs also use.
  if (!std::getenv("OMP_WAIT_POLICY"))
    ::setenv("GOMP_SPINCOUNT", "50000", /*replace=*/0);
  auto *create = reinterpret_cast<Backend *(*)(const BackendOptions &)>(
      loadModuleSymbol("cpu", "sprunCreateCpuBackend"));
  return std::unique_ptr<Backend>(create(options));
}

} // namespace sprun
