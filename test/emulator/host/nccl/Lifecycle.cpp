// The entry points of NCCL that make, watch and end communicators.

#include "host/gpu/Machine.h"
#include "host/gpu/Memory.h"
#include "host/gpu/Stream.h"
#include "host/nccl/Connections.h"
#include "host/nccl/Group.h"

using namespace emulator;

ncclResult_t ncclGetVersion(int *version) {
  *version = getNcclVersion();
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  return ncclCall([&] { *id = makeUniqueId(); });
}

static void checkConfig(const ncclConfig_t &config) {
  ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  require(config.magic == initial.magic, ncclInvalidArgument,
          "the configuration did not start as NCCL_CONFIG_INITIALIZER");
  if (config.blocking == 0)
    throw fault("communicators that do not block are not emulated");
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *communicator, int size,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  return ncclCall([&] {
    *communicator = nullptr;
    requireWorkingMachine();
    requireNoCapture();
    ncclConfig_t usual = NCCL_CONFIG_INITIALIZER;
    checkConfig(config ? *config : usual);
    Communicator joined = joinCommunicator(id, size, rank);
    connectAtStart(joined, config ? *config : usual);
    *communicator = Communicators::add(std::move(joined));
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int size,
                              ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(communicator, size, id, rank, nullptr);
}

/// Both ways to end a communicator wait until no graph holds its calls, and
/// then free device memory, which waits for all the work of the device.
static void end(ncclComm_t handle) {
  Communicator &communicator = Communicators::get(handle);
  bool isAborted = communicator.hasLeft;
  // After a Fault nothing runs, and no graph can be destroyed.
  if (firstFault().empty()) {
    if (!communicator.graphToken.expired())
      throw fault("a graph still holds calls on communicator {}, so NCCL would "
                  "wait for ever to destroy or abort it",
                  communicator.id);
    if (!finish(allWorkOf(communicator.device),
                isAborted ? std::chrono::seconds(2) : Clock::duration::max()))
      throw fault("aborting communicator {} would hang, because a call on "
                  "another one waits for a peer. Abort them all in one group.",
                  communicator.id);
  }
  communicator.leave();
  if (!isAborted && firstFault().empty())
    awaitDepartures(communicator);
  setAside(communicator.device, -communicator.bytes);
  Communicators::remove(handle);
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return ncclCall([&] {
    if (handle)
      addToGroup([handle] { end(handle); });
  });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return ncclCall([&] {
    if (!handle)
      return;
    Communicators::get(handle).leave();
    addToGroup([handle] { end(handle); });
  });
}

ncclResult_t ncclCommCount(ncclComm_t communicator, int *count) {
  return ncclCall([&] { *count = Communicators::get(communicator).size; });
}

ncclResult_t ncclCommUserRank(ncclComm_t communicator, int *rank) {
  return ncclCall([&] { *rank = Communicators::get(communicator).rank; });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator,
                                   ncclResult_t *status) {
  return ncclCall([&] {
    Communicators::get(communicator);
    *status = firstFault().empty() ? ncclSuccess : ncclUnhandledCudaError;
  });
}

const char *ncclGetLastError(ncclComm_t) {
  std::lock_guard lock(stateLock());
  return lastExplanation().c_str();
}

const char *ncclGetErrorString(ncclResult_t status) {
  constexpr const char *texts[] = {"no error",
                                   "unhandled cuda error",
                                   "unhandled system error",
                                   "internal error",
                                   "invalid argument",
                                   "invalid usage",
                                   "remote process exited",
                                   "NCCL operation in progress"};
  return size_t(status) < std::size(texts) ? texts[status]
                                           : "unknown result code";
}
