// NCCL's symmetric windows, and its collectives on the copy engines.

#include "host/tests/Ranks.h"
#include "host/tests/Scenario.h"

namespace {
struct Mistakes {
  bool hasPlainMemory, isAsymmetric, usesDefaultStream, freesEarly;
};
} // namespace

static void swapInWindow(Mistakes mistakes) {
  ncclUniqueId id = makeId();
  runProcesses(2, [&](int rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRankConfig(&communicator, 2, id, rank, &config));
    constexpr size_t count = 8;
    void *memory = nullptr;
    if (mistakes.hasPlainMemory)
      memory = allocate(count);
    else
      check(ncclMemAlloc(&memory, count * sizeof(float)));
    ncclWindow_t window = nullptr;
    check(ncclCommWindowRegister(communicator, memory, count * sizeof(float),
                                 &window, NCCL_WIN_COLL_SYMMETRIC));

    auto *sent = static_cast<float *>(memory);
    float *received = sent + 2 + (mistakes.isAsymmetric ? rank : 0);
    cudaStream_t stream = mistakes.usesDefaultStream ? nullptr : makeStream();
    for (int peer = 0; peer < 2; ++peer)
      check(copy(sent + peer, upload(10 * rank + peer), stream));
    check(ncclAlltoAll(sent, received, 1, ncclFloat32, communicator, stream));
    for (int peer = 0; peer < 2; ++peer)
      expectOnDevice(received + peer, 10 * peer + rank);
    if (!mistakes.freesEarly)
      check(ncclCommWindowDeregister(communicator, window));
    check(ncclMemFree(memory));
  });
}

template <bool Mistakes::*Mistake>
static void swapWith(bool planted) {
  Mistakes mistakes{};
  mistakes.*Mistake = planted;
  swapInWindow(mistakes);
}

static const bool addedWindows = addScenarios(
    {{"window-of-plain-memory", swapWith<&Mistakes::hasPlainMemory>},
     {"asymmetric-window", swapWith<&Mistakes::isAsymmetric>},
     {"copies-on-default-stream", swapWith<&Mistakes::usesDefaultStream>},
     {"freed-window", swapWith<&Mistakes::freesEarly>}});
