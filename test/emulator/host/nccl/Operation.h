// What one call of NCCL asks for, and the arithmetic of its reductions.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_OPERATION_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_OPERATION_H

#include <nccl.h>
#include <span>
#include <string>

namespace emulator {

struct Operation {
  enum Kind {
    AllReduce,
    AllGather,
    ReduceScatter,
    Broadcast,
    Send,
    Recv,
    AlltoAll
  };

  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  /// The root of a broadcast, or the other end of a send or receive.
  int peer = 0;
  /// If the buffers that peers reach lie in symmetric windows: which, and
  /// where. A rank takes its own places for those of the others.
  struct Place {
    bool operator==(const Place &) const = default;

    int window = -1;
    size_t offset = 0;
  } sendPlace = {}, receivePlace = {};
  bool isOnCopyEngines = false;

  bool operator==(const Operation &) const = default;

  bool isPointToPoint() const { return kind == Send || kind == Recv; }
  bool reduces() const { return kind == AllReduce || kind == ReduceScatter; }
  /// Whether the send buffer has a block for each rank.
  bool scatters() const { return kind == ReduceScatter || kind == AlltoAll; }
  /// Whether the receive buffer has a block from each rank.
  bool gathers() const { return kind == AllGather || kind == AlltoAll; }

  size_t blockBytes() const;
  /// Whether this is the same call, as the other rank has to make it.
  bool agreesWith(const Operation &other) const;
  std::string describe() const;

  /// Rounds to the type each time, as each hop of a ring does.
  void accumulate(std::span<std::byte> total,
                  std::span<const std::byte> term) const;
};

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_OPERATION_H
