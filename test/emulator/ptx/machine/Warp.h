// A warp: 32 lanes that run together wherever they can.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_WARP_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_WARP_H

#include "machine/Grid.h"
#include "machine/MatrixHolds.h"
#include "machine/SharedMemory.h"

namespace emulator::ptx {

struct Votes {
  uint32_t cast = 0, inFavour = 0;
};

/// One lane's cp.async.
struct AsyncCopy {
  const std::byte *source;
  uint32_t target;
  Epoch group;
  uint8_t lane, bytes, sourceBytes;
};

template <typename T>
using PerLane = std::array<T, warpSize>;

class Warp {
public:
  Warp(Block &block, unsigned index, unsigned threads);

  void start();
  /// Runs until every lane has exited or has to wait.
  void run();

  Block &block;
  Grid &grid;
  const Agent index;
  /// The lanes that have not exited, and those that run this instruction.
  Mask live = 0, active = 0;

  // Registers

  const Row *in(Operand operand) const {
    return (operand.isConstant ? constants : registers.data()) + operand.row;
  }
  /// For code that writes lane by lane, and only to the active ones.
  Row *out(Operand operand) { return &registers[operand.row]; }
  void write(Operand operand, const Row &value, unsigned half = 0) {
    Row &target = out(operand)[half];
    if (active == allLanes)
      target = value;
    else
      blend(target, value);
  }
  Mask test(Predicate predicate) const;
  /// The value of an operand on which the active lanes must agree.
  uint64_t uniform(Operand operand, bool isWide = false) const;

  // Control

  void branch(Mask lanes, uint32_t label);
  void exit();
  /// Whether all live lanes of `members` are here. If not, the others wait.
  bool gather(Mask members);
  /// As gather, where each lane names the members of its own team.
  bool gatherMembers(const Row &members);
  /// As gather, for an instruction that needs all 32 lanes.
  bool gatherAll();
  /// Lets others run first, then goes on.
  template <typename Reason>
  void yield(Reason reason) {
    isStalled = isInterrupted = true;
    if (grid.deadlockReport)
      explainWait(reason());
  }
  /// Lets others run first, then tries this instruction again.
  template <typename Reason>
  void retry(Reason reason) {
    yield(reason);
    nextPc = pc;
  }
  /// Yields if this instruction has lately found the same at the same place.
  void poll(uint64_t address, uint64_t value);

  // Memory

  /// Calls `body` for each active lane. A fault names the lane's thread.
  template <typename Body>
  void eachActive(Body body) {
    forEachLane(active, [&](unsigned lane) {
      currentLane = lane;
      body(lane);
    });
  }
  PerLane<uint64_t> addresses(const Address &address) const;
  /// Checks one lane's access. `bytes` is a power of two.
  std::byte *locate(Space space, uint64_t address, uint32_t bytes,
                    unsigned lane, Use use) {
    if (space == Space::Global && !(address & (bytes - 1)))
      return grid.global(address, bytes, isWrite(use));
    return locateAnywhere(space, address, bytes, lane, use);
  }
  Access access(Use use, Mask lanes) const {
    return {use, index, epoch, index, lanes, clock, pc};
  }

  // Order

  /// Puts all that the lanes have done before all that they will do.
  void synchronize() { clock.advance(index, epoch++); }
  /// Makes `target` know all that this warp knows and has done.
  void release(Clock &target) {
    target.join(clock);
    target.advance(index, epoch++);
  }
  Clock clock;
  Epoch epoch = 1;

  // What the families of instructions remember

  enum class BarrierState { Away, Waiting, Released };
  BarrierState barrierState = BarrierState::Away;
  Votes barrierVotes;
  std::vector<AsyncCopy> copies;
  PerLane<Epoch> committedCopies{};
  MatrixHolds holds;
  uint32_t registerAllowance = 0;

private:
  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t pc;
    Mask lanes;
    bool isStalled;
  };

  void addPath(Path path);
  void runPath(uint32_t meetingPc);
  void blend(Row &target, const Row &value) const;
  void explainWait(const std::string &reason) const;
  std::byte *locateAnywhere(Space space, uint64_t address, uint32_t bytes,
                            unsigned lane, Use use);

  const Program &program;
  const Row *constants;
  const Mask launched;
  std::vector<Row> registers;
  std::vector<std::byte> local;

  /// In order of pc. The path that is running is not among them.
  std::vector<Path> paths;
  uint32_t pc = 0, nextPc = 0;
  Mask pathLanes = 0;
  bool isInterrupted = false, isStalled = false;
  unsigned currentLane = 0;
  std::array<uint64_t, 8> recentPolls{};
};

/// The space that a generic address points into, and the address there.
inline std::pair<Space, uint64_t> resolve(Space space, uint64_t address) {
  if (space != Space::Generic)
    return {space, address};
  for (Space candidate : {Space::Shared, Space::Local, Space::Param})
    if (address >> windowBits == uint64_t(candidate))
      return {candidate, address - windowOf(candidate)};
  return {Space::Global, address};
}

inline uint32_t sharedAddress(Space space, uint64_t address) {
  auto [actual, place] = resolve(space, address);
  if (actual != Space::Shared)
    fail("address {:#x} is not in shared memory", address);
  return place;
}

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_WARP_H
