// A thread block: its warps, and all that they share.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_BLOCK_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_BLOCK_H

#include "machine/Grid.h"
#include "machine/Mbarrier.h"
#include "machine/SharedMemory.h"
#include "machine/Warp.h"

#include <map>

namespace emulator::ptx {

/// One of the sixteen barriers of bar.sync.
struct NamedBarrier {
  /// Threads, or 0 for all that have not exited.
  uint32_t expected = 0;
  /// Sets of warps.
  uint32_t arrived = 0, waiting = 0;
  Votes votes;
  Clock clock;
};

constexpr unsigned warpsPerGroup = 4;

struct WarpGroup {
  Agent agent;
  /// For each committed group of wgmmas, a digest of what the warps must agree
  /// on.
  std::vector<uint64_t> digests;
};

class Block {
public:
  explicit Block(Grid &grid);

  void start(uint64_t number);
  /// Runs each warp until it has to wait.
  void runWarps();
  bool isDone() const { return liveWarps == 0; }
  /// Checks that nothing which needs the block's memory is still in flight.
  void finish();

  /// Exiting counts as arriving at every barrier of the whole block.
  void retire(Warp &warp);
  void releaseIfComplete(NamedBarrier &barrier);
  void initializeMbarrier(uint32_t address, uint32_t arrivals,
                          const Access &access);
  Mbarrier &mbarrierAt(uint32_t address, const Access &access);
  Agent newAgent();
  std::string name() const;

  Grid &grid;
  Extents index{};
  SharedMemory shared;
  std::vector<Warp> warps;
  std::vector<WarpGroup> warpGroups;
  std::array<NamedBarrier, 16> barriers;
  /// By thread.
  std::map<uint32_t, StoreQueue> storeQueues;
  /// What fences and releasing accesses have published.
  Clock published;
  /// What setmaxnreg has given back, in registers of one lane of a warp.
  uint32_t spareRegisters = 0;

private:
  /// By shared address.
  std::map<uint32_t, Mbarrier> mbarriers;
  uint32_t liveWarps = 0;
  Clock retired;
  Agent agents = 0;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_BLOCK_H
