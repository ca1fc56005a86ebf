#include "host/nccl/Windows.h"

#include "host/gpu/Machine.h"
#include "host/gpu/Memory.h"
#include "host/nccl/Connections.h"

#include <set>

using namespace emulator;

namespace {
/// The starts of what ncclMemAlloc has given.
struct Mappable : std::set<const void *> {};
} // namespace

static Operation::Place findPlace(const Communicator &self,
                                  const std::byte *start, size_t bytes) {
  for (size_t index = 0; index < self.windows.size(); ++index) {
    const Window &window = self.windows[index];
    if (!window.isOpen ||
        !overlap(start, 1, window.bytes.data(), window.bytes.size()))
      continue;
    size_t offset = start - window.bytes.data();
    if (offset + bytes > window.bytes.size())
      throw fault("a buffer of NCCL starts in a window, and ends past it");
    return {static_cast<int>(index), offset};
  }
  return {};
}

void emulator::findWindows(Request &request, cudaStream_t stream) {
  Operation &operation = request.operation;
  const Communicator &self = *request.communicator;
  auto send = findPlace(self, request.send, request.sendBytes());
  auto receive = findPlace(self, request.receive, request.receiveBytes());
  if (send.window < 0 || receive.window < 0 ||
      !(operation.reduces() || operation.gathers()))
    return;
  // Sums read from their peers, and all but a reduce-scatter write to them.
  if (operation.reduces())
    operation.sendPlace = send;
  if (operation.kind != Operation::ReduceScatter)
    operation.receivePlace = receive;
  operation.isOnCopyEngines = operation.gathers() && self.hasZeroCtaPolicy &&
                              machine().driverVersion >= 12050;
  if (operation.isOnCopyEngines && (!stream || stream == cudaStreamLegacy))
    throw fault(
        "the copy engines' batches of copies cannot use the default stream");
}

ncclResult_t ncclMemAlloc(void **start, size_t bytes) {
  return ncclCall([&] {
    requireWorkingMachine();
    immortal<Mappable>().insert(*start = allocate(bytes, currentDevice()));
  });
}

ncclResult_t ncclMemFree(void *start) {
  return ncclCall([&] {
    require(immortal<Mappable>().erase(start) > 0, ncclInvalidArgument,
            "{} is not from ncclMemAlloc", start);
    const Allocation &allocation = *findAllocation(start);
    for (const auto &[handle, communicator] : Communicators::all())
      for (const Window &window : communicator->windows)
        if (window.isOpen && allocation.holds(window.bytes.data(), 1))
          throw fault(
              "memory is freed while communicator {} has it as a window",
              communicator->id);
    release(allocation);
  });
}

#ifdef NCCL_WIN_COLL_SYMMETRIC

ncclResult_t ncclCommWindowRegister(ncclComm_t handle, void *start,
                                    size_t bytes, ncclWindow_t *result,
                                    int flags) {
  return ncclCall([&] {
    requireNcclVersion(NCCL_VERSION(2, 27, 0), "ncclCommWindowRegister");
    Communicator &self = Communicators::get(handle);
    *result = nullptr;
    if (flags != NCCL_WIN_COLL_SYMMETRIC || !isOnOneHost(self))
      throw fault("only symmetric windows on one host are emulated");
    if (readNcclVariable("NCCL_WIN_ENABLE", 1) == 0 ||
        readNcclVariable("NCCL_CUMEM_ENABLE", 1) == 0 ||
        readNcclVariable("NCCL_P2P_DISABLE", 0) != 0) {
      if (getNcclVersion() < NCCL_VERSION(2, 29, 0))
        throw fault("this NCCL would give a window that is not symmetric");
      // Without a word, as NCCL does.
      return;
    }
    const Allocation *allocation = findAllocation(start);
    require(allocation && allocation->owner == self.device &&
                allocation->holds(start, bytes) &&
                immortal<Mappable>().contains(allocation->bytes.data()),
            ncclUnhandledCudaError,
            "a window must lie in memory from ncclMemAlloc");
    std::span window(static_cast<std::byte *>(start), bytes);
    require((window.data() - allocation->bytes.data()) %
                    NCCL_WIN_REQUIRED_ALIGNMENT ==
                0,
            ncclInvalidArgument, "a window must start at a multiple of 4 KiB");
    *result =
        reinterpret_cast<ncclWindow_t>(&self.windows.emplace_back(window));
    awaitWindows(self);
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t handle, ncclWindow_t given) {
  return ncclCall([&] {
    Communicator &self = Communicators::get(handle);
    auto found = std::ranges::find_if(self.windows, [&](Window &window) {
      return window.isOpen && reinterpret_cast<ncclWindow_t>(&window) == given;
    });
    require(found != self.windows.end(), ncclInvalidArgument,
            "that is no window of communicator {}", self.id);
    found->isOpen = false;
  });
}

#endif // NCCL_WIN_COLL_SYMMETRIC
