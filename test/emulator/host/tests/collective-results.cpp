// Usage: collective-results processes|threads RANKS

#include "host/tests/Ranks.h"

#include <string_view>

int main(int argc, char **argv) {
  expect(argc == 3, "there must be two arguments");
  int size = std::strtol(argv[2], nullptr, 10);
  ncclUniqueId id = makeId();
  bool asThreads = std::string_view(argv[1]) == "threads";
  (asThreads ? runThreads : runProcesses)(size, [&](int rank) {
    ncclComm_t communicator = connect(id, size, rank);
    checkCollectives(communicator, /*inGraph=*/false);
    // One thread's capture would forbid another's allocations.
    if (!asThreads)
      checkCollectives(communicator, /*inGraph=*/true);
    check(ncclCommDestroy(communicator));
  });
  std::puts("passed");
}
