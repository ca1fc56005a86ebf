#include "machine/Block.h"

#include <cstring>
#include <limits>

namespace emulator::ptx {

/// What shared memory holds in place of an mbarrier's state.
constexpr uint64_t mbarrierMark = 0x7FFF'BA22'7FFF'BA22;

Block::Block(Grid &grid)
    : grid(grid), shared(grid.program, grid.launch.dynamicSharedBytes) {
  const Extents &size = grid.launch.block;
  uint32_t threads = size[0] * size[1] * size[2];
  warps.reserve(maxWarps);
  for (uint32_t first = 0; first < threads; first += warpSize)
    warps.emplace_back(*this, first / warpSize,
                       std::min(threads - first, warpSize));
}

void Block::start(uint64_t number) {
  const Extents &size = grid.launch.grid;
  index = {uint32_t(number % size[0]), uint32_t(number / size[0] % size[1]),
           uint32_t(number / size[0] / size[1])};
  shared.reset();
  barriers = {};
  mbarriers.clear();
  storeQueues.clear();
  published = retired = {};
  spareRegisters = 0;
  agents = maxWarps;
  warpGroups.clear();
  while (warpGroups.size() < warps.size() / warpsPerGroup)
    warpGroups.push_back({newAgent()});
  liveWarps = warps.size();
  for (Warp &warp : warps)
    warp.start();
}

void Block::runWarps() {
  for (Warp &warp : warps)
    warp.run();
}

void Block::finish() {
  for (const auto &[address, barrier] : mbarriers)
    if (barrier.hasLoads())
      fail("{} of kernel {} ends with no wait for a bulk load at the mbarrier "
           "at {}",
           name(), grid.program.name, address);
  for (auto &[thread, queue] : storeQueues) {
    if (!queue.unread.empty())
      fail("{} of kernel {} ends with no wait for a bulk store of thread {}",
           name(), grid.program.name, thread);
    std::ranges::move(queue.unwritten, std::back_inserter(grid.lateStores));
  }
}

void Block::retire(Warp &warp) {
  warp.release(retired);
  --liveWarps;
  for (NamedBarrier &barrier : barriers)
    if (barrier.arrived)
      releaseIfComplete(barrier);
}

void Block::releaseIfComplete(NamedBarrier &barrier) {
  uint32_t needed = barrier.expected ? barrier.expected / warpSize : liveWarps;
  if (uint32_t(std::popcount(barrier.arrived)) < needed)
    return;
  if (!barrier.expected)
    barrier.clock.join(retired);
  for (Warp &warp : warps)
    if (barrier.waiting >> warp.index & 1) {
      warp.clock.join(barrier.clock);
      warp.barrierState = Warp::BarrierState::Released;
      warp.barrierVotes = barrier.votes;
    }
  barrier = {};
  grid.note(Progress::Doubtful);
}

void Block::initializeMbarrier(uint32_t address, uint32_t arrivals,
                               const Access &access) {
  std::memcpy(shared.access(access, address, sizeof mbarrierMark),
              &mbarrierMark, sizeof mbarrierMark);
  mbarriers.erase(address);
  mbarriers.try_emplace(address, address, arrivals, newAgent());
}

Mbarrier &Block::mbarrierAt(uint32_t address, const Access &access) {
  if (std::memcmp(shared.access(access, address, sizeof mbarrierMark),
                  &mbarrierMark, sizeof mbarrierMark) != 0 ||
      !mbarriers.contains(address))
    fail("the mbarrier at {} was never initialised, or was overwritten",
         address);
  return mbarriers.at(address);
}

Agent Block::newAgent() {
  if (agents == std::numeric_limits<Agent>::max())
    fail("the block has set up more mbarriers than the emulator can track");
  return agents++;
}

std::string Block::name() const {
  return fmt::format("block ({}, {}, {})", index[0], index[1], index[2]);
}

} // namespace emulator::ptx
