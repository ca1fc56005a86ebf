#include "backend/Backend.h"

#include "support/Module.h"
#include "support/Text.h"

namespace sprun {

std::unique_ptr<Backend> loadBackend(std::string_view target,
                                     const BackendOptions &options) {
  if (target != "cpu")
    throw badInput("the plan is for the target '{}', and this sprun runs only "
                   "cpu plans",
                   printable(target));
  auto *create = reinterpret_cast<Backend *(*)(const BackendOptions &)>(
      loadModuleSymbol("cpu", "sprunCreateCpuBackend"));
  return std::unique_ptr<Backend>(create(options));
}

} // namespace sprun
