#ifndef SPCC_PIPELINE_DRIVER_H
#define SPCC_PIPELINE_DRIVER_H

#include "options/Options.h"
#include "support/Error.h"

namespace spcc {

/// Does what `spcc` was asked to. Diagnostics go to standard error; a mistake
/// in the options is thrown.
sprun::ExitStatus compile(const sprun::Options &given);

} // namespace spcc

#endif // SPCC_PIPELINE_DRIVER_H
