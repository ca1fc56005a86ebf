// What the ranks of NCCL keep in the fabric for each other to see.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_TABLES_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_TABLES_H

#include "host/gpu/Fabric.h"
#include "host/nccl/Operation.h"

#include <array>
#include <bitset>

namespace emulator {

constexpr int maxRanks = 64;
using Ranks = std::bitset<maxRanks>;

/// One rank of one communicator.
struct Member {
  int communicator, size, rank;
  int port;
  /// The device's place in the host.
  int slot;
  /// NCCL_HOSTID overrides what tells one host from another.
  size_t host;
  bool hasLeft;
  /// Those that it has begun to connect to, for sends and receives.
  Ranks peers;
  /// The windows that it has begun to register.
  int windowCount;
};

/// An operation that a device is in the middle of. It ends when the rank has
/// read all its sources, and all its readers have read it.
struct Post {
  int communicator, rank;
  /// By rank, indices into `Tables::members`.
  std::array<int, maxRanks> members;
  Operation operation;
  Ranks sources, readers;
  /// Where the send buffer's copy is, in the port's buffer.
  size_t offset;

  Ranks awaited() const { return sources | readers; }
};

/// A group of calls is posted all at once.
struct Port {
  size_t postCount;
  std::array<Post, 128> storage;

  std::span<Post> posts() { return std::span(storage).first(postCount); }
};

struct Tables {
  int communicatorCount;
  size_t memberCount;
  std::array<Member, 1 << 16> members;
  std::array<Port, maxPorts> ports;

  Member &member(const Post &post, int rank) {
    return members[post.members[rank]];
  }
};

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_TABLES_H
