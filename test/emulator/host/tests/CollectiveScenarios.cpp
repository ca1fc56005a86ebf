#include "host/tests/Ranks.h"
#include "host/tests/Scenario.h"

#include <chrono>
#include <ctime>
#include <unistd.h>

using Body = std::function<void(int rank, ncclComm_t communicator)>;

static void runConnected(int size, const Body &body) {
  ncclUniqueId id = makeId();
  runProcesses(size, [&](int rank) { body(rank, connect(id, size, rank)); });
}

static float *sumOnes(ncclComm_t communicator, size_t count = 2,
                      ncclDataType_t type = ncclFloat32) {
  float *values = upload(std::vector<float>(2, 1));
  check(ncclAllReduce(values, values, count, type, ncclSum, communicator,
                      makeStream()));
  return values;
}

namespace {
/// Lets one rank hold another up outside CUDA.
class Gate {
public:
  Gate() { expect(::pipe(ends) == 0, "there is no pipe"); }
  void open() const { expect(::write(ends[1], "", 1) == 1, "no write"); }
  void pass() const {
    char byte = 0;
    expect(::read(ends[0], &byte, 1) == 1, "no read");
  }

private:
  int ends[2]{};
};
} // namespace

static void differentCounts(bool planted) {
  runConnected(3, [&](int rank, ncclComm_t communicator) {
    expectOnDevice(sumOnes(communicator, planted && rank == 2 ? 1 : 2), 3);
  });
}

static void differentTypes(bool planted) {
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    expectOnDevice(
        sumOnes(communicator, 2, planted && rank ? ncclBfloat16 : ncclFloat32),
        2);
  });
}

static void differentOrder(bool planted) {
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    float *gathered = allocate(2), *one = upload(1);
    float *sum = planted && rank ? sumOnes(communicator) : nullptr;
    check(ncclAllGather(one, gathered, 1, ncclFloat32, communicator,
                        makeStream()));
    expectOnDevice(sum ? sum : sumOnes(communicator), 2);
    expectOnDevice(gathered + 1, 1);
  });
}

/// Each of three ranks shares a communicator with each other, and no two of
/// them disagree.
static void orderAcrossCommunicators(bool planted) {
  ::setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*replace=*/1);
  ncclUniqueId ids[] = {makeId(), makeId(), makeId()};
  runProcesses(3, [&](int rank) {
    std::vector<ncclComm_t> own;
    for (int pair = 0; pair < 3; ++pair)
      if (pair == rank || (pair + 1) % 3 == rank)
        own.push_back(connect(ids[pair], 2, pair == rank));
    if (planted && rank == 0)
      std::swap(own[0], own[1]);
    float *first = sumOnes(own[0]), *second = sumOnes(own[1]);
    expectOnDevice(first, 2);
    expectOnDevice(second, 2);
  });
}

static void unorderedCommunicators(bool planted) {
  ncclUniqueId id = makeId();
  runConnected(2, [&](int rank, ncclComm_t first) {
    ncclComm_t second = connect(id, 2, rank);
    float *a = upload(1), *b = upload(1);
    cudaStream_t one = makeStream(), other = makeStream();
    check(ncclAllReduce(a, a, 1, ncclFloat32, ncclSum, first, one));
    if (!planted)
      waitFor(other, one);
    check(ncclAllReduce(b, b, 1, ncclFloat32, ncclSum, second, other));
    expectOnDevice(b, 2);
  });
}

static void swapWithPeer(bool isGrouped, size_t sentCount) {
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    float *sent = upload(std::vector<float>(2, rank)), *received = allocate(2);
    if (isGrouped)
      check(ncclGroupStart());
    check(ncclSend(sent, sentCount, ncclFloat32, 1 - rank, communicator,
                   nullptr));
    check(ncclRecv(received, 2, ncclFloat32, 1 - rank, communicator, nullptr));
    if (isGrouped)
      check(ncclGroupEnd());
    expectOnDevice(received, 1 - rank);
  });
}

static void ungroupedSends(bool planted) { swapWithPeer(!planted, 2); }
static void shortSend(bool planted) { swapWithPeer(true, planted ? 1 : 2); }

static void missingCall(bool planted) {
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    if (!planted || rank == 0)
      expectOnDevice(sumOnes(communicator), 2);
  });
}

static void sharedDevice(bool planted) {
  ncclUniqueId id = makeId();
  runProcesses(2, [&](int rank) {
    check(cudaSetDevice(planted ? 0 : rank));
    expectOnDevice(sumOnes(connect(id, 2, rank)), 2);
  });
}

static void misplacedBlock(bool planted) {
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    float *values = upload(std::vector<float>(2, rank));
    check(ncclAllGather(values + (planted ? 1 - rank : rank), values, 1,
                        ncclFloat32, communicator, nullptr));
    expectOnDevice(values + 1, 1);
  });
}

/// Rank 1 waits for rank 0 outside CUDA, so its share has to run by itself.
static void unawaitedCollective(bool planted) {
  Gate gate;
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    float *values = upload(1), *result = allocatePinned(0);
    cudaStream_t communication = makeStream(), compute = makeStream();
    if (rank == 1) {
      sumOnes(communicator, 1);
      gate.pass();
      return;
    }
    check(ncclAllReduce(values, values, 1, ncclFloat32, ncclSum, communicator,
                        communication));
    if (!planted)
      waitFor(compute, communication);
    check(copy(result, values, compute));
    check(cudaStreamSynchronize(compute));
    float seen = *result;
    check(cudaDeviceSynchronize());
    gate.open();
    expectValue(seen, 2);
  });
}

/// Polls for half a second, which must neither block nor keep a core busy.
static void pollInVain(cudaEvent_t event) {
  auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  std::clock_t start = std::clock();
  while (std::chrono::steady_clock::now() < end)
    expect(cudaEventQuery(event) == cudaErrorNotReady, "the event is ready");
  expect(std::clock() - start < CLOCKS_PER_SEC / 10, "polling is busy");
}

static void abortsOneByOne(bool planted) {
  ncclUniqueId id = makeId();
  Gate gate;
  runConnected(2, [&](int rank, ncclComm_t idle) {
    ncclComm_t stuck = connect(id, 2, rank);
    if (rank == 1)
      return gate.pass();
    float *values = upload(1);
    check(
        ncclAllReduce(values, values, 1, ncclFloat32, ncclSum, stuck, nullptr));
    pollInVain(record(nullptr));
    if (!planted)
      check(ncclGroupStart());
    ncclResult_t status = ncclCommAbort(idle);
    check(ncclCommAbort(stuck));
    if (!planted)
      status = ncclGroupEnd();
    gate.open();
    check(status);
  });
}

static void graphOutlivesCommunicator(bool planted) {
  runConnected(2, [&](int rank, ncclComm_t communicator) {
    float *values = upload(1);
    cudaStream_t stream = makeStream();
    beginCapture(stream);
    check(ncclAllReduce(values, values, 1, ncclFloat32, ncclSum, communicator,
                        stream));
    cudaGraphExec_t graph = endCapture(stream);
    for (int launch = 0; launch < 3; ++launch)
      check(cudaGraphLaunch(graph, stream));
    expectOnDevice(values, 8);
    if (!planted)
      check(cudaGraphExecDestroy(graph));
    check(ncclCommDestroy(communicator));
  });
}

static const bool added =
    addScenarios({{"different-counts", differentCounts},
                  {"different-types", differentTypes},
                  {"different-order", differentOrder},
                  {"order-across-communicators", orderAcrossCommunicators},
                  {"unordered-communicators", unorderedCommunicators},
                  {"ungrouped-sends", ungroupedSends},
                  {"short-send", shortSend},
                  {"missing-call", missingCall},
                  {"shared-device", sharedDevice},
                  {"misplaced-block", misplacedBlock},
                  {"unawaited-collective", unawaitedCollective},
                  {"aborts-one-by-one", abortsOneByOne},
                  {"graph-outlives-communicator", graphOutlivesCommunicator}});
