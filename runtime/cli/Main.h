#ifndef SPRUN_CLI_MAIN_H
#define SPRUN_CLI_MAIN_H

#include "support/Error.h"

namespace sprun {

/// All of `sprun`, as one rank or as the process that starts them.
ExitStatus runCommand(int argc, const char *const *argv);

} // namespace sprun

#endif // SPRUN_CLI_MAIN_H
