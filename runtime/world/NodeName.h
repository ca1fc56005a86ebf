#ifndef SPRUN_WORLD_NODENAME_H
#define SPRUN_WORLD_NODENAME_H

#include <array>
#include <cstdlib>
#include <string>
#include <unistd.h>

namespace sprun {

/// Equal for the ranks that NCCL takes to share a node.
inline std::string findNodeName() {
  if (const char *id = std::getenv("NCCL_HOSTID"))
    return id;
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

} // namespace sprun

#endif // SPRUN_WORLD_NODENAME_H
