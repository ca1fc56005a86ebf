#include "backend/cuda/Nccl.h"

namespace sprun::cuda {

int findNcclVersion() {
  int version = 0;
  checkNccl(ncclGetVersion(&version), "asking for its version");
  return version;
}

ncclDataType_t typeOf(const Tensor &tensor) {
  switch (tensor.dtype) {
  case DType::F32:
    return ncclFloat32;
  case DType::BF16:
    return ncclBfloat16;
  case DType::I32:
    return ncclInt32;
  case DType::F8:
    return ncclUint8;
  }
  std::abort();
}

/// From 2.28 NCCL has an all-to-all of its own. It makes these same calls,
/// unless the buffers are registered as windows for the copy engines.
static void allToAll(const CollectiveCall &call, ncclComm_t communicator,
                     cudaStream_t stream) {
  int members = static_cast<int>(call.group.size());
  int64_t count = elementCount(call.send.shape) / members;
  ncclDataType_t type = typeOf(call.send);
  checkNccl(ncclGroupStart(), call.purpose);
  for (int peer = 0; peer < members; ++peer) {
    int64_t offset = peer * count * sizeOf(call.send.dtype);
    checkNccl(ncclSend(call.send.data + offset, count, type, peer, communicator,
                       stream),
              call.purpose);
    checkNccl(ncclRecv(call.receive.data + offset, count, type, peer,
                       communicator, stream),
              call.purpose);
  }
  checkNccl(ncclGroupEnd(), call.purpose);
}

void checkNccl(ncclResult_t status, std::string_view doing) {
  if (status != ncclSuccess)
    throw failure("NCCL failed in {}: {}. {}", doing,
                  ncclGetErrorString(status), ncclGetLastError(nullptr));
}

void enqueue(const CollectiveCall &call, ncclComm_t communicator,
             cudaStream_t stream) {
  std::byte *send = call.send.data, *receive = call.receive.data;
  int64_t sent = elementCount(call.send.shape);
  ncclDataType_t type = typeOf(call.send);
  switch (call.kind) {
  case CollectiveKind::AllToAll:
    return allToAll(call, communicator, stream);
  case CollectiveKind::AllGather:
    return checkNccl(
        ncclAllGather(send, receive, sent, type, communicator, stream),
        call.purpose);
  case CollectiveKind::ReduceScatter:
    return checkNccl(ncclReduceScatter(send, receive,
                                       elementCount(call.receive.shape), type,
                                       ncclSum, communicator, stream),
                     call.purpose);
  case CollectiveKind::AllReduce:
    return checkNccl(
        ncclAllReduce(send, receive, sent, type, ncclSum, communicator, stream),
        call.purpose);
  }
}

} // namespace sprun::cuda
