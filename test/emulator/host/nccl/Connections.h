// When NCCL connects ranks, and the device memory that it takes to. This is
// NCCL 2.28 on GPUs that NVSwitch joins.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_CONNECTIONS_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_CONNECTIONS_H

#include "host/nccl/Exchange.h"

namespace emulator {

/// For a communicator whose ranks have all joined.
void connectAtStart(Communicator &self, const ncclConfig_t &config);

/// Makes the connections that a group of calls is the first to use. This blocks
/// until the peers of its sends and receives make theirs.
void connectAtFirstUse(std::span<const Request> requests);

bool isOnOneHost(const Communicator &self);

/// Waits until the other ranks have begun to register as many windows.
void awaitWindows(const Communicator &self);

/// Waits until the communicator's other ranks on this host have left it.
void awaitDepartures(const Communicator &self);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_CONNECTIONS_H
