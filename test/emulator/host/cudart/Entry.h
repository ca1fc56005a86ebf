// What all the entry points of the CUDA runtime do first and last.

#ifndef SPCC_TEST_EMULATOR_HOST_CUDART_ENTRY_H
#define SPCC_TEST_EMULATOR_HOST_CUDART_ENTRY_H

#include "host/gpu/Call.h"
#include "host/gpu/Machine.h"

namespace emulator {

/// Needs a working machine, and keeps any error for cudaGetLastError.
cudaError_t runtimeCall(const Body &body,
                        const char *call = __builtin_FUNCTION());

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_CUDART_ENTRY_H
