// The limits of this process's control group and of those above it. A container
// sets them at the top, and Slurm on the job's own group.

#ifndef SPRUN_WORLD_CONTROLGROUPS_H
#define SPRUN_WORLD_CONTROLGROUPS_H

#include <filesystem>

namespace sprun {

/// In bytes and in cores, and infinite where there is no limit. `root` holds
/// `proc` and `sys`.
double findMemoryLimit(const std::filesystem::path &root = "/");
double findCoreLimit(const std::filesystem::path &root = "/");

} // namespace sprun

#endif // SPRUN_WORLD_CONTROLGROUPS_H
