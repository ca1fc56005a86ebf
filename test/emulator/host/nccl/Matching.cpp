#include "host/nccl/Matching.h"

#include "host/gpu/Call.h"

#include <map>

namespace emulator {
namespace {

/// A post, and a rank that it has not finished with.
struct Wait {
  const Post *post;
  int rank;
};

} // namespace

static std::vector<Wait> listWaits(Port &port) {
  std::vector<Wait> waits;
  for (const Post &post : port.posts())
    for (int rank = 0; rank < maxRanks; ++rank)
      if (post.awaited()[rank])
        waits.push_back({&post, rank});
  return waits;
}

/// Between two ranks, calls pair in the order in which they were made.
static Post *findPartner(Tables &tables, const Post &post, int rank,
                         Ranks Post::*side) {
  for (Post &other : tables.ports[tables.member(post, rank).port].posts())
    if (other.communicator == post.communicator && (other.*side)[post.rank] &&
        other.operation.isPointToPoint() == post.operation.isPointToPoint())
      return &other;
  return nullptr;
}

Post *findSource(Tables &tables, const Post &post, int rank) {
  Post *source = findPartner(tables, post, rank, &Post::readers);
  // An earlier call of the same group has the first claim.
  if (!source ||
      findPartner(tables, *source, post.rank, &Post::sources) != &post)
    return nullptr;
  if (!post.operation.agreesWith(source->operation))
    throw fault("the ranks of communicator {} disagree: rank {} calls {} where "
                "rank {} calls {}",
                post.communicator, post.rank, post.operation.describe(), rank,
                source->operation.describe());
  return source;
}

static std::string describe(Tables &tables, Wait wait) {
  const Post &post = *wait.post;
  return fmt::format(
      "GPU {} is in {} as rank {} of communicator {}, and waits for GPU {}",
      tables.member(post, post.rank).slot, post.operation.describe(), post.rank,
      post.communicator, tables.member(post, wait.rank).slot);
}

/// Such a wait cannot end until the other device has ended all that it posted.
static bool needsLaterCall(Tables &tables, Wait wait) {
  const Post &post = *wait.post;
  return (post.sources[wait.rank] &&
          !findPartner(tables, post, wait.rank, &Post::readers)) ||
         (post.readers[wait.rank] &&
          !findPartner(tables, post, wait.rank, &Post::sources));
}

static void followWaits(Tables &tables, int port, std::vector<Wait> &path,
                        std::map<int, bool> &isOnPath) {
  if (auto [seen, isNew] = isOnPath.try_emplace(port, true); !isNew) {
    if (!seen->second)
      return;
    std::string story;
    for (Wait wait : path)
      story += "\n  " + describe(tables, wait);
    throw fault("the ranks call NCCL in different orders, and would hang:{}",
                story);
  }
  for (Wait wait : listWaits(tables.ports[port])) {
    if (!needsLaterCall(tables, wait))
      continue;
    path.push_back(wait);
    followWaits(tables, tables.member(*wait.post, wait.rank).port, path,
                isOnPath);
    path.pop_back();
  }
  isOnPath[port] = false;
}

void checkForDeadlock(Tables &tables, int port) {
  std::vector<Wait> path;
  std::map<int, bool> isOnPath;
  followWaits(tables, port, path, isOnPath);
}

std::string describeAbandonment(const Fabric &fabric, int port) {
  auto &tables = fabric.tables<Tables>();
  for (Wait wait : listWaits(tables.ports[port])) {
    const Member &peer = tables.member(*wait.post, wait.rank);
    if (peer.hasLeft || !fabric.isAlive(peer.port))
      return describe(tables, wait) + (peer.hasLeft
                                           ? ", which has left the communicator"
                                           : ", whose process has ended");
  }
  return "";
}

bool isAwaited(const Fabric &fabric, int port) {
  auto &tables = fabric.tables<Tables>();
  for (int other = 0; other < fabric.portCount(); ++other)
    for (Wait wait : listWaits(tables.ports[other]))
      if (other != port && tables.member(*wait.post, wait.rank).port == port)
        return true;
  return false;
}

} // namespace emulator
