// Pairs the ranks' posts, and says why when they can never pair.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_MATCHING_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_MATCHING_H

#include "host/nccl/Tables.h"

namespace emulator {

/// The post of `rank` that `post` has yet to read, or null if there is none so
/// far. Faults if the two disagree.
Post *findSource(Tables &tables, const Post &post, int rank);

/// Faults if the port waits for ranks that wait for each other.
void checkForDeadlock(Tables &tables, int port);

/// Empty unless the port waits for a rank that is gone.
std::string describeAbandonment(const Fabric &fabric, int port);

/// Whether another device waits for this one.
bool isAwaited(const Fabric &fabric, int port);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_MATCHING_H
