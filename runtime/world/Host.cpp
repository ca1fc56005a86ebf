#include "world/Host.h"

#include "support/Hash.h"
#include "support/Text.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <fstream>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

namespace sprun {
namespace {

/// A container can see more cores than it may use; spinning on them all would
/// spend its quota on waiting.
int coreQuota() {
  double quota = 0, period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
    return static_cast<int>(std::ceil(quota / period));
  return INT_MAX;
}

double hostBytes() {
  struct sysinfo info{};
  ::sysinfo(&info);
  double total =
      static_cast<double>(info.totalram + info.totalswap) * info.mem_unit;
  double limit = 0;
  if (std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    return std::min(total, limit);
  return total;
}

} // namespace

HostShare findHostShare(World &world) {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);

  std::string host = fmt::format("{} ", name.data());
  std::string seat =
      host + std::to_string(hashBytes(
                 {reinterpret_cast<const char *>(&cores), sizeof cores}));
  std::vector<std::string> seats = world.allGather(seat, "start-up");
  int ranks = 0, localRank = 0, sharing = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank == world.rank())
      localRank = ranks;
    ranks += seats[rank].starts_with(host);
    sharing += seats[rank] == seat;
  }
  return {ranks, localRank,
          std::max(1, std::min(CPU_COUNT(&cores) / std::max(sharing, 1),
                               coreQuota() / std::max(ranks, 1)))};
}

void checkHostMemory(int64_t bytesPerRank, int ranks) {
  if (static_cast<double>(bytesPerRank) * ranks > hostBytes())
    throw badInput("the plan needs {} for each of {} on this host, which has "
                   "{}. Start the ranks on more hosts with mpirun or srun, or "
                   "compile a smaller job.",
                   formatBytes(bytesPerRank), formatCount(ranks, "rank"),
                   formatBytes(static_cast<int64_t>(hostBytes())));
}

} // namespace sprun
