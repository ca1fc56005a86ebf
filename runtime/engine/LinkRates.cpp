#include "engine/LinkRates.h"

#include "backend/Backend.h"
#include "plan/Work.h"
#include "support/Text.h"

#include <cmath>
#include <cstdlib>
#include <unistd.h>

namespace sprun {
namespace {

constexpr std::string_view timing = "the timing of collectives";

/// The ranks of this rank's node, and those that have its place in each node.
std::pair<CollectiveGroup, CollectiveGroup> findNodeAndRail(World &world) {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  const char *id = std::getenv("NCCL_HOSTID");
  std::vector<std::string> hosts =
      world.allGather(id ? id : name.data(), timing);
  auto placeOf = [&](int rank) {
    return std::count(hosts.begin(), hosts.begin() + rank, hosts[rank]);
  };
  CollectiveGroup node{.hasAllToAll = true}, rail;
  int64_t ownPlace = placeOf(world.rank());
  for (int rank = 0; rank < world.size(); ++rank) {
    if (hosts[rank] == hosts[world.rank()])
      node.ranks.push_back(rank);
    if (placeOf(rank) == ownPlace)
      rail.ranks.push_back(rank);
  }
  return {node, rail};
}

class LinkTimer {
public:
  LinkTimer(Target target, World &world, const CollectiveGroup &group)
      : world(world), ranks(group.ranks),
        backend(loadBackend({target, world, findHostShare(world)})) {
    if (ranks.size() > 1)
      backend->connect({&group, 1});
    capacity = std::min(mostBytes, backend->measureMemory()->free / 4);
    send = backend->allocate(capacity);
    receive = backend->allocate(capacity);
  }

  /// Of the slowest rank, or infinite if every rank is alone in its group.
  double measure(CollectiveKind kind) {
    double rate = INFINITY;
    // Messages grow until they hide the latency, or a slow link has shown
    // itself.
    for (int64_t bytes = std::min(leastBytes, capacity);; bytes *= 4) {
      Stopwatch stopwatch;
      if (ranks.size() > 1)
        rate = measureAt(kind, bytes);
      if (anyRank(world, 4 * bytes > capacity || stopwatch.seconds() > 0.1,
                  timing))
        break;
    }
    for (const std::string &other :
         world.allGather(fmt::to_string(rate), timing))
      rate = std::min(rate, parseReal(other).value_or(INFINITY));
    return std::round(rate);
  }

private:
  static constexpr int64_t leastBytes = 1 << 20, mostBytes = 256 << 20;

  double measureAt(CollectiveKind kind, int64_t bytes) {
    constexpr int repeats = 5, alignment = 64;
    int64_t members = std::ssize(ranks), word = sizeOf(DType::F32);
    int64_t block = bytes / word / members / alignment * alignment;
    int64_t sent = kind == CollectiveKind::AllGather ? block : block * members;
    int64_t received =
        kind == CollectiveKind::ReduceScatter ? block : block * members;
    Task collective =
        backend->prepare(CollectiveCall{kind,
                                        ranks,
                                        {send, DType::F32, {sent}, {1}},
                                        {receive, DType::F32, {received}, {1}},
                                        std::string(timing)},
                         Stream::Communication);
    // The first one brings the ranks into step.
    collective();
    backend->synchronize();
    Stopwatch stopwatch;
    for (int repeat = 0; repeat < repeats; ++repeat)
      collective();
    backend->synchronize();
    return static_cast<double>(repeats *
                               sentBytes(kind, sent * word, members)) /
           stopwatch.seconds();
  }

  World &world;
  std::vector<int> ranks;
  std::unique_ptr<Backend> backend;
  int64_t capacity;
  std::byte *send, *receive;
};

} // namespace

std::map<std::string, double> measureLinkRates(Target target, World &world) {
  auto [node, rail] = findNodeAndRail(world);
  std::map<std::string, double> rates;
  if (anyRank(world, node.ranks.size() > 1, timing)) {
    LinkTimer timer(target, world, node);
    double least = INFINITY;
    for (CollectiveKind kind : schema::EnumValuesCollectiveKind())
      least = std::min(least,
                       rates[std::string(nameOf(kind))] = timer.measure(kind));
    rates["node"] = least;
  }
  if (anyRank(world, rail.ranks.size() > 1, timing))
    rates["network"] =
        LinkTimer(target, world, rail).measure(CollectiveKind::AllGather);
  return rates;
}

} // namespace sprun
