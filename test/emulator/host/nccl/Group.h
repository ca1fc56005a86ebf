// The calls between ncclGroupStart and ncclGroupEnd, which take effect
// together.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_GROUP_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_GROUP_H

#include "host/nccl/Exchange.h"

namespace emulator {

/// A call outside a group is a group of its own.
void addToGroup(Request request, cudaStream_t stream);
/// Runs this when the group ends.
void addToGroup(Body action);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_GROUP_H
