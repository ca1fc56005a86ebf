// Ranks of NCCL, as processes or threads.

#ifndef SPCC_TEST_EMULATOR_HOST_TESTS_RANKS_H
#define SPCC_TEST_EMULATOR_HOST_TESTS_RANKS_H

#include "host/tests/Support.h"

#include <functional>
#include <nccl.h>

inline void check(ncclResult_t status) {
  expect(status == ncclSuccess, ncclGetErrorString(status));
}

inline ncclUniqueId makeId() {
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));
  return id;
}

inline ncclComm_t connect(ncclUniqueId id, int size, int rank) {
  ncclComm_t communicator = nullptr;
  check(ncclCommInitRank(&communicator, size, id, rank));
  return communicator;
}

/// Each rank starts on the device of its number.
using RankBody = std::function<void(int rank)>;
void runProcesses(int ranks, const RankBody &body);
void runThreads(int ranks, const RankBody &body);

/// Runs one collective of each kind, and compares what this rank gets.
void checkCollectives(ncclComm_t communicator, bool inGraph);

#endif // SPCC_TEST_EMULATOR_HOST_TESTS_RANKS_H
