// How ranks find each other, and part.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_COMMUNICATOR_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_COMMUNICATOR_H

#include "host/gpu/Handles.h"
#include "host/nccl/Tables.h"

namespace emulator {

struct Communicator {
  int id, size, rank;
  int device, port;
  /// By rank, indices into `Tables::members`.
  std::array<int, maxRanks> members{};
  /// Alive while a graph holds calls on the communicator.
  std::weak_ptr<void> graphToken;
  bool hasLeft = false, hasRings = false;
  int channels = 0;
  /// Of device memory.
  int64_t bytes = 0;

  void leave();
};

using Communicators = Handles<ncclComm_t, Communicator, ncclInvalidArgument>;

ncclUniqueId makeUniqueId();

/// Never returns if SP_EMULATE_STALL names the call and the current GPU.
void stallIfAsked(std::string_view call);

/// Joins with the current device, and waits for all the other ranks.
Communicator joinCommunicator(const ncclUniqueId &id, int size, int rank);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_COMMUNICATOR_H
