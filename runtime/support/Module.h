#ifndef SPRUN_SUPPORT_MODULE_H
#define SPRUN_SUPPORT_MODULE_H

#include <string_view>

namespace sprun {

/// Loads lib/libsprun_NAME.so beside the program's folder, for good, and
/// returns the address of `symbol`. Only a module links its own dependencies,
/// so the program starts without them.
void *loadModuleSymbol(std::string_view name, const char *symbol);

} // namespace sprun

#endif // SPRUN_SUPPORT_MODULE_H
