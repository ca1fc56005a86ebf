#include "host/tests/Ranks.h"

#include <sys/wait.h>
#include <thread>
#include <unistd.h>

static void runRank(int rank, const RankBody &body) {
  check(cudaSetDevice(rank));
  body(rank);
  check(cudaDeviceSynchronize());
}

void runProcesses(int ranks, const RankBody &body) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (::fork() == 0) {
      runRank(rank, body);
      std::_Exit(0);
    }
  }
  int passed = 0;
  for (int status = 0; ::wait(&status) > 0;)
    passed += status == 0;
  expect(passed == ranks, "a rank failed");
}

void runThreads(int ranks, const RankBody &body) {
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    threads.emplace_back(runRank, rank, body);
}

template <typename Element>
static void checkCollectivesOf(ncclDataType_t type, ncclComm_t communicator,
                               bool inGraph) {
  constexpr int block = 3;
  int size = 0, rank = 0;
  check(ncclCommCount(communicator, &size));
  check(ncclCommUserRank(communicator, &rank));
  int count = block * size, own = block * rank;
  // Small enough that sums are exact in bf16.
  auto valueOf = [](int rank, int index) { return (5 * rank + index) % 29; };
  auto sumOf = [&](int index) {
    int sum = 0;
    for (int peer = 0; peer < size; ++peer)
      sum += valueOf(peer, index);
    return sum;
  };
  std::vector<Element> values(count);
  for (int index = 0; index < count; ++index)
    values[index] = Element(float(valueOf(rank, index)));
  Element *send = upload(values), *summed = upload(values),
          *gathered = upload(values), *greatest = allocate<Element>(count),
          *scattered = allocate<Element>(block),
          *broadcast = allocate<Element>(count),
          *swapped = allocate<Element>(count);

  cudaStream_t stream = makeStream();
  if (inGraph)
    beginCapture(stream);
  check(ncclAllReduce(summed, summed, count, type, ncclSum, communicator,
                      stream));
  check(ncclAllGather(gathered + own, gathered, block, type, communicator,
                      stream));
  check(ncclReduceScatter(send, scattered, block, type, ncclSum, communicator,
                          stream));
  check(ncclGroupStart());
  check(ncclAllReduce(send, greatest, count, type, ncclMax, communicator,
                      stream));
  check(ncclBroadcast(send, broadcast, count, type, size - 1, communicator,
                      stream));
  check(ncclGroupEnd());
  check(ncclGroupStart());
  for (int peer = 0; peer < size; ++peer) {
    check(
        ncclSend(send + peer * block, block, type, peer, communicator, stream));
    check(ncclRecv(swapped + peer * block, block, type, peer, communicator,
                   stream));
  }
  check(ncclGroupEnd());
  if (inGraph) {
    cudaGraphExec_t graph = endCapture(stream);
    check(cudaGraphLaunch(graph, stream));
    check(cudaGraphExecDestroy(graph));
  }

  auto compare = [](const Element *result, int length, auto expected) {
    std::vector<Element> actual = download(result, length);
    for (int index = 0; index < length; ++index)
      expectValue(actual[index], expected(index));
  };
  compare(summed, count, sumOf);
  compare(gathered, count,
          [&](int index) { return valueOf(index / block, index); });
  compare(scattered, block, [&](int index) { return sumOf(own + index); });
  compare(greatest, count, [&](int index) {
    int most = 0;
    for (int peer = 0; peer < size; ++peer)
      most = std::max(most, valueOf(peer, index));
    return most;
  });
  compare(broadcast, count,
          [&](int index) { return valueOf(size - 1, index); });
  compare(swapped, count, [&](int index) {
    return valueOf(index / block, own + index % block);
  });
}

void checkCollectives(ncclComm_t communicator, bool inGraph) {
  checkCollectivesOf<float>(ncclFloat32, communicator, inGraph);
  checkCollectivesOf<__nv_bfloat16>(ncclBfloat16, communicator, inGraph);
}
