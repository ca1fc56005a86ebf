#include "support/Module.h"

#include "support/Error.h"
#include "support/Files.h"

#include <dlfcn.h>

namespace sprun {

void *loadModuleSymbol(std::string_view name, const char *symbol) {
  Path path = executableFolder().parent_path() / "lib" /
              fmt::format("libsprun_{}.so", name);
  // Global, because MPI's own plug-ins look for its symbols.
  void *module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void *address = module ? ::dlsym(module, symbol) : nullptr;
  if (!address)
    throw failure("this job needs sprun's {} module, which does not load: {}",
                  name, ::dlerror());
  return address;
}

} // namespace sprun
