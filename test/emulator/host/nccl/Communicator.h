// How ranks find each other, and part.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_COMMUNICATOR_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_COMMUNICATOR_H

#include "host/gpu/Handles.h"
#include "host/nccl/Tables.h"

#include <deque>

namespace emulator {

/// Memory that a communicator's ranks have mapped into each other.
struct Window {
  std::span<std::byte> bytes;
  bool isOpen = true;
};

struct Communicator {
  int id, size, rank;
  int device, port;
  /// By rank, indices into `Tables::members`.
  std::array<int, maxRanks> members{};
  /// Alive while a graph holds calls on the communicator.
  std::weak_ptr<void> graphToken;
  bool hasLeft = false, hasRings = false;
  int channels = 0;
  bool hasZeroCtaPolicy = false;
  /// In the order of registration, which pairs them with the other ranks'.
  std::deque<Window> windows;
  /// Of device memory.
  int64_t bytes = 0;

  void leave();
};

using Communicators = Handles<ncclComm_t, Communicator, ncclInvalidArgument>;

ncclUniqueId makeUniqueId();

int64_t readNcclVariable(const char *name, int64_t fallback);
/// As NCCL_VERSION gives it.
int getNcclVersion();
/// Faults in a version of NCCL that would lack the call.
void requireNcclVersion(int least, std::string_view call);

/// Runs the body of one of NCCL's entry points.
ncclResult_t ncclCall(const std::function<void()> &body,
                      const char *call = __builtin_FUNCTION());

/// Never returns if SP_EMULATE_STALL names the call and the current GPU.
void stallIfAsked(std::string_view call);

/// Joins with the current device, and waits for all the other ranks.
Communicator joinCommunicator(const ncclUniqueId &id, int size, int rank);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_COMMUNICATOR_H
