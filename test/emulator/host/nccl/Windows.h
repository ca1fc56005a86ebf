// Memory that a communicator's ranks map into each other, and the collectives
// that then run on the copy engines.

#ifndef SPCC_TEST_EMULATOR_HOST_NCCL_WINDOWS_H
#define SPCC_TEST_EMULATOR_HOST_NCCL_WINDOWS_H

#include "host/nccl/Exchange.h"

namespace emulator {

/// Notes in the request's operation what its windows change.
void findWindows(Request &request, cudaStream_t stream);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_NCCL_WINDOWS_H
