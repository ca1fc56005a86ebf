#include "world/ControlGroups.h"

#include "support/Files.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace sprun {

/// The folders of the process's group and of its ancestors. Version 1 has a
/// hierarchy for each controller, and version 2 one with no name.
static std::vector<Path> listControlGroups(const Path &root,
                                           std::string_view controller) {
  std::vector<Path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    // As in "4:memory:/slurm/uid_7/job_31", or "0::/system.slice/job_31".
    std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 || fields[1] != controller)
      continue;
    folders.push_back(root / "sys/fs/cgroup" / controller);
    for (const Path &name : Path(fields[2]).relative_path())
      folders.push_back(folders.back() / name);
  }
  return folders;
}

double findMemoryLimit(const Path &root) {
  double least = INFINITY;
  for (auto [controller, name] :
       {std::pair("", "memory.max"), {"memory", "memory.limit_in_bytes"}})
    for (const Path &folder : listControlGroups(root, controller))
      if (double limit = 0; std::ifstream(folder / name) >> limit)
        least = std::min(least, limit);
  return least;
}

double findCoreLimit(const Path &root) {
  double least = INFINITY;
  for (const Path &folder : listControlGroups(root, ""))
    if (double quota = 0, period = 0;
        std::ifstream(folder / "cpu.max") >> quota >> period)
      least = std::min(least, quota / period);
  return least;
}

} // namespace sprun
