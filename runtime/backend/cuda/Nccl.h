// A collective as calls of NCCL.

#ifndef SPRUN_BACKEND_CUDA_NCCL_H
#define SPRUN_BACKEND_CUDA_NCCL_H

#include "backend/Backend.h"

#include <nccl.h>

namespace sprun::cuda {

void checkNccl(ncclResult_t status, std::string_view doing);

/// Of the library that is loaded, as NCCL_VERSION gives it.
int findNcclVersion();

ncclDataType_t typeOf(const Tensor &tensor);

void enqueue(const CollectiveCall &call, ncclComm_t communicator,
             cudaStream_t stream);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_NCCL_H
