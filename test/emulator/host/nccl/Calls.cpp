// The entry points of NCCL that move data.

#include "host/gpu/Machine.h"
#include "host/gpu/Memory.h"
#include "host/nccl/Group.h"
#include "host/nccl/Windows.h"

using namespace emulator;

/// The smaller buffer may be this rank's own block of the larger.
static void checkOverlap(const Request &request) {
  const Operation &operation = request.operation;
  size_t own = request.communicator->rank * operation.blockBytes();
  bool inPlace = operation.kind != Operation::AlltoAll &&
                 request.send + (operation.scatters() ? own : 0) ==
                     request.receive + (operation.gathers() ? own : 0);
  if (!inPlace && overlap(request.send, request.sendBytes(), request.receive,
                          request.receiveBytes()))
    throw fault("the buffers of {} overlap, but not as an in-place call's do",
                operation.describe());
}

static void check(const Request &request) {
  const Operation &operation = request.operation;
  require(operation.peer >= 0 && operation.peer < request.communicator->size,
          ncclInvalidArgument, "there is no rank {} among {}", operation.peer,
          request.communicator->size);
  if (operation.reduces() &&
      ((operation.reduction != ncclSum && operation.reduction != ncclMax) ||
       (operation.type != ncclFloat32 && operation.type != ncclBfloat16 &&
        operation.type != ncclInt32)))
    throw fault("only sums and maxima of f32, bf16 and i32 are emulated");
  checkOverlap(request);
}

static ncclResult_t call(const Operation &operation, const void *send,
                         void *receive, ncclComm_t communicator,
                         cudaStream_t stream,
                         const char *name = __builtin_FUNCTION()) {
  return enter(name, ncclUnhandledCudaError, [&] {
    requireWorkingMachine();
    stallIfAsked(name);
    if (operation.kind == Operation::AlltoAll)
      requireNcclVersion(NCCL_VERSION(2, 28, 0), name);
    Request request{Communicators::share(communicator), operation,
                    static_cast<const std::byte *>(send),
                    static_cast<std::byte *>(receive)};
    check(request);
    findWindows(request, stream);
    logCall(fmt::format("{} on {}", name,
                        request.operation.isOnCopyEngines ? "the copy engines"
                                                          : "multiprocessors"));
    addToGroup(std::move(request), stream);
  });
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count,
                           ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t communicator, cudaStream_t stream) {
  return call({Operation::AllReduce, count, type, reduction}, send, receive,
              communicator, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *receive, size_t count,
                               ncclDataType_t type, ncclRedOp_t reduction,
                               ncclComm_t communicator, cudaStream_t stream) {
  return call({Operation::ReduceScatter, count, type, reduction}, send, receive,
              communicator, stream);
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count,
                           ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
  return call({Operation::AllGather, count, type}, send, receive, communicator,
              stream);
}

ncclResult_t ncclAlltoAll(const void *send, void *receive, size_t count,
                          ncclDataType_t type, ncclComm_t communicator,
                          cudaStream_t stream) {
  return call({Operation::AlltoAll, count, type}, send, receive, communicator,
              stream);
}

ncclResult_t ncclBroadcast(const void *send, void *receive, size_t count,
                           ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return call({Operation::Broadcast, count, type, ncclSum, root}, send, receive,
              communicator, stream);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t communicator, cudaStream_t stream) {
  return call({Operation::Send, count, type, ncclSum, peer}, send, nullptr,
              communicator, stream);
}

ncclResult_t ncclRecv(void *receive, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t communicator, cudaStream_t stream) {
  return call({Operation::Recv, count, type, ncclSum, peer}, nullptr, receive,
              communicator, stream);
}
