// Times large collectives, for the rates of a device file.

#ifndef SPRUN_ENGINE_LINKRATES_H
#define SPRUN_ENGINE_LINKRATES_H

#include "world/World.h"

#include "schema/Target.h"

#include <map>

namespace sprun {

/// The bytes that the slowest GPU sends in a second.
using LinkRates = std::map<std::string, double>;

/// Where a node has several ranks, there is a rate for each kind of collective,
/// and the least as `node`. Where there are several nodes, there is `network`.
/// All ranks call this together.
LinkRates measureLinkRates(Target target, World &world);

/// The same for a node's all-gathers and all-to-alls on the copy engines.
LinkRates measureCopyEngines(Target target, World &world);

} // namespace sprun

#endif // SPRUN_ENGINE_LINKRATES_H
