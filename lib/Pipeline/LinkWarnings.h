#ifndef SPCC_LIB_PIPELINE_LINKWARNINGS_H
#define SPCC_LIB_PIPELINE_LINKWARNINGS_H

#include "options/CommandOptions.h"
#include "spcc/Target/Report.h"

namespace spcc {

/// Warns of an option that should spare the links, and does not in this job.
void warnOfLinkOptions(const sprun::CompileOptions &options,
                       const Report &report,
                       std::vector<std::string> &warnings);

} // namespace spcc

#endif // SPCC_LIB_PIPELINE_LINKWARNINGS_H
