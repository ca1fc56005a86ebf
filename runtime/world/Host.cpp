#include "world/Host.h"

#include "support/Hash.h"
#include "support/Text.h"
#include "world/ControlGroups.h"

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
  return static_cast<int>(
      std::min<double>(std::ceil(findCoreLimit()), INT_MAX));
}

/// Those of a socket are together, and within that the threads of a core.
std::vector<int> listByPlace(const cpu_set_t &cores) {
  auto ask = [](int core, std::string_view fact) {
    int answer = 0;
    std::ifstream(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/{}", core, fact)) >>
        answer;
    return answer;
  };
  std::vector<std::array<int, 3>> places;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &cores))
      places.push_back({ask(core, "physical_package_id"),
                        ask(core, "thread_siblings_list"), core});
  std::ranges::sort(places);
  std::vector<int> list(places.size());
  std::ranges::transform(places, list.begin(),
                         [](const auto &place) { return place.back(); });
  return list;
}

double hostBytes(bool countsSwap) {
  struct sysinfo info{};
  ::sysinfo(&info);
  auto units =
      static_cast<double>(info.totalram + (countsSwap ? info.totalswap : 0));
  return std::min(units * info.mem_unit, findMemoryLimit());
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
  HostShare share{};
  int sharing = 0, turn = 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank == world.rank()) {
      share.localRank = share.ranks;
      turn = sharing;
    }
    share.ranks += seats[rank].starts_with(host);
    sharing += seats[rank] == seat;
  }
  int part = CPU_COUNT(&cores) / std::max(sharing, 1);
  share.threads =
      std::max(1, std::min(part, coreQuota() / std::max(share.ranks, 1)));
  // Every job would leave the same cores over, so those are not pinned.
  if (share.threads * sharing == CPU_COUNT(&cores)) {
    std::vector<int> all = listByPlace(cores);
    std::copy_n(all.begin() + int64_t{turn} * part, part,
                std::back_inserter(share.cores));
  }
  return share;
}

void pinToOwnCores(const HostShare &share) {
  if (std::ssize(share.cores) != share.threads)
    return;
  cpu_set_t own{};
  for (int core : share.cores)
    CPU_SET(core, &own);
  // If this fails, the job is only a little slower.
  ::sched_setaffinity(0, sizeof own, &own);
}

void checkHostMemory(int64_t bytesPerRank, int ranks, bool isPinned) {
  double available = hostBytes(/*countsSwap=*/!isPinned);
  if (static_cast<double>(bytesPerRank) * ranks > available)
    throw badInput(
        "the plan needs {} for each of {} on this host, which has "
        "{}{}. Start the ranks on more hosts with mpirun or srun, or "
        "compile a smaller job.",
        formatBytes(bytesPerRank), formatCount(ranks, "rank"),
        formatBytes(static_cast<int64_t>(available)),
        available == findMemoryLimit()
            ? " for this job (Slurm's --mem, or the container's limit)"
            : "");
}

} // namespace sprun
