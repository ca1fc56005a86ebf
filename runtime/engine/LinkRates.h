// Times large collectives, for the rates of a device file.

#ifndef SPRUN_ENGINE_LINKRATES_H
#define SPRUN_ENGINE_LINKRATES_H

#include "world/World.h"

#include "schema/Target.h"

#include <map>

namespace sprun {

/// The bytes that the slowest GPU sends in a second. Where a node has several
/// ranks, there is a rate for each kind of collective, and the least as `node`.
/// Where there are several nodes, there is `network`. All ranks call this
/// together.
std::map<std::string, double> measureLinkRates(Target target, World &world);

} // namespace sprun

#endif // SPRUN_ENGINE_LINKRATES_H
