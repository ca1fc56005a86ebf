#include "machine/Grid.h"

#include "machine/Block.h"

#include <fmt/ranges.h>
#include <ranges>
#include <utility>

namespace emulator::ptx {
namespace {

constexpr size_t residentBlocks = 4;

/// Rounds without real progress use up patience: quickly when nothing moves,
/// slowly when the progress is doubtful.
constexpr uint32_t patience = 1 << 18, costOfStandstill = 1 << 10;

/// A place for one block, which is set up only when its first turn comes.
struct Resident {
  uint64_t number;
  std::unique_ptr<Block> block;
};

bool holds(std::span<const std::byte> span, uint64_t address) {
  return address - reinterpret_cast<uint64_t>(span.data()) < span.size();
}

[[noreturn]] void reportDeadlock(Grid &grid, std::vector<Resident> &residents) {
  std::vector<std::string> report;
  grid.deadlockReport = &report;
  for (Resident &resident : residents)
    resident.block->runWarps();
  fail("deadlock in kernel {}:\n  {}", grid.program.name,
       fmt::to_string(fmt::join(report, "\n  ")));
}

} // namespace

std::byte *Grid::findGlobal(uint64_t address, size_t bytes, bool writes) {
  auto isHome = [&](auto &span) { return holds(span, address); };
  std::span<std::byte> home;
  if (auto known = std::ranges::find_if(allocations, isHome);
      known != allocations.end()) {
    home = recent = *known;
  } else if (auto table = std::ranges::find_if(program.tables, isHome);
             table != program.tables.end()) {
    if (writes)
      fail("the module's variables are read-only in the emulator");
    home = {const_cast<std::byte *>(table->data()), table->size()};
  } else {
    home = memory.find(address);
    if (!holds(home, address))
      fail("global address {:#x} is out of bounds: no allocation holds it",
           address);
    allocations.push_back(recent = home);
  }
  uint64_t offset = address - reinterpret_cast<uint64_t>(home.data());
  if (bytes > home.size() - offset)
    fail("{} bytes at offset {} of an allocation of {} are out of bounds",
         bytes, offset, home.size());
  return home.data() + offset;
}

Progress Grid::takeTurn(Block &block) {
  Progress most = Progress::None;
  do {
    progress = Progress::None;
    isSpinning = false;
    block.runWarps();
    most = std::max(most, progress);
  } while (progress != Progress::None && !isSpinning && !block.isDone());
  return most;
}

void Grid::run() {
  uint64_t blocks = uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2];
  uint64_t admitted = 0;
  std::vector<Resident> residents;
  std::vector<std::unique_ptr<Block>> spares;
  uint32_t idleness = 0;
  while (admitted < blocks || !residents.empty()) {
    while (admitted < blocks && residents.size() < residentBlocks)
      residents.push_back({admitted++});

    // The newest block goes first, so none can count on an earlier one's work.
    Progress most = Progress::None;
    for (Resident &resident : residents | std::views::reverse) {
      if (!resident.block) {
        if (spares.empty())
          spares.push_back(std::make_unique<Block>(*this));
        resident.block = std::move(spares.back());
        spares.pop_back();
        resident.block->start(resident.number);
      }
      most = std::max(most, takeTurn(*resident.block));
      if (resident.block->isDone()) {
        resident.block->finish();
        spares.push_back(std::move(resident.block));
        residents.erase(residents.begin() + (&resident - residents.data()));
        break;
      }
    }

    if (most == Progress::Real)
      idleness = 0;
    else
      idleness += most == Progress::Doubtful ? 1 : costOfStandstill;
    if (idleness > patience)
      reportDeadlock(*this, residents);
  }
  for (const Transfer &store : lateStores)
    store.store();
}

} // namespace emulator::ptx
