#include "engine/LinkRates.h"

#include "backend/Backend.h"
#include "plan/Work.h"
#include "support/Text.h"
#include "world/NodeName.h"

#include <cmath>

namespace sprun {
namespace {

constexpr std::string_view timing = "the timing of collectives";

/// The ranks of this rank's node, and those that have its place in each node.
std::pair<CollectiveGroup, CollectiveGroup> findNodeAndRail(World &world) {
  std::vector<std::string> hosts = world.allGather(findNodeName(), timing);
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
  LinkTimer(Target target, World &world, const CollectiveGroup &group,
            bool usesCopyEngines = false)
      : world(world), ranks(group.ranks),
        backend(loadBackend(
            {target, world, findHostShare(world), usesCopyEngines})) {
    std::span groups(&group, ranks.size() > 1 ? 1 : 0);
    backend->connect(groups);
    // All ranks must send as much, and share as much with the copy engines.
    capacity = std::llround(findLeast(static_cast<double>(
        std::min(mostBytes, backend->measureMemory()->free / 4))));
    send = backend->allocate(capacity);
    receive = backend->allocate(capacity);
    backend->connect(groups);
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
    return std::round(findLeast(rate));
  }

private:
  static constexpr int64_t leastBytes = 1 << 20, mostBytes = 256 << 20;

  double findLeast(double own) {
    for (const std::string &other :
         world.allGather(fmt::to_string(own), timing))
      own = std::min(own, parseReal(other).value_or(INFINITY));
    return own;
  }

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

LinkRates measureLinkRates(Target target, World &world) {
  auto [node, rail] = findNodeAndRail(world);
  LinkRates rates;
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

LinkRates measureCopyEngines(Target target, World &world) {
  CollectiveGroup node = findNodeAndRail(world).first;
  LinkRates rates;
  if (!anyRank(world, node.ranks.size() > 1, timing))
    return rates;
  LinkTimer timer(target, world, node, /*usesCopyEngines=*/true);
  for (auto kind : {CollectiveKind::AllGather, CollectiveKind::AllToAll})
    rates[std::string(nameOf(kind))] = timer.measure(kind);
  return rates;
}

} // namespace sprun
