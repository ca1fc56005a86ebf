#include "machine/Warp.h"

#include "machine/Block.h"

namespace emulator::ptx {

Warp::Warp(Block &block, unsigned index, unsigned threads)
    : block(block), grid(block.grid), index(index), program(grid.program),
      constants(program.constants.data()),
      launched(allLanes >> (warpSize - threads)),
      local(size_t{program.localBytes} * warpSize) {}

void Warp::start() {
  registers.assign(program.registerRows, broadcast(poison));
  fillWithPoison(local);
  for (const Special &special : program.specials)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      registers[special.row][lane] = special.value(*this, lane);
  live = launched;
  paths = {{0, live, false}};
  clock = {};
  epoch = 1;
  copies.clear();
  committedCopies = {};
  holds = {};
  recentPolls = {};
  registerAllowance = program.registersPerThread;
}

void Warp::run() try {
  for (Path &path : paths)
    path.isStalled = false;
  // Running the lanes that are furthest behind lets them catch up and merge.
  for (;;) {
    auto path = std::ranges::find(paths, false, &Path::isStalled);
    if (path == paths.end())
      return;
    nextPc = path->pc;
    pathLanes = path->lanes;
    path = paths.erase(path);
    runPath(path == paths.end() ? ~0U : path->pc);
    if (pathLanes)
      addPath({nextPc, pathLanes, isStalled});
  }
} catch (const Fault &fault) {
  unsigned lane = active >> currentLane & 1 ? currentLane : firstLane(active);
  fail("{}\n  at instruction {}: {}\n  in thread {} of {} of kernel {}",
       fault.what(), pc, program.sources[pc].text, index * warpSize + lane,
       block.name(), program.name);
}

void Warp::runPath(uint32_t meetingPc) {
  const Instruction *code = program.code.data();
  isInterrupted = isStalled = false;
  while (!isInterrupted && nextPc < meetingPc) {
    pc = nextPc++;
    const Instruction &instruction = code[pc];
    active = pathLanes;
    if (instruction.isGuarded) {
      active &= test(instruction.guard);
      if (!active)
        continue;
    }
    if (instruction.isWatched)
      holds.check(program.sources[pc]);
    instruction.action(*this);
  }
}

void Warp::addPath(Path path) {
  auto place = std::ranges::lower_bound(paths, path.pc, {}, &Path::pc);
  if (place == paths.end() || place->pc != path.pc)
    paths.insert(place, path);
  else
    *place = {path.pc, place->lanes | path.lanes, path.isStalled};
}

void Warp::branch(Mask lanes, uint32_t label) {
  if (lanes == pathLanes) {
    nextPc = program.labels[label];
  } else {
    pathLanes &= ~lanes;
    addPath({program.labels[label], lanes, false});
  }
  isInterrupted = !paths.empty();
}

void Warp::exit() {
  live &= ~active;
  pathLanes &= ~active;
  isInterrupted = true;
  grid.note(Progress::Real);
  if (!live)
    block.retire(*this);
}

bool Warp::gather(Mask members) {
  if (Mask absent = members & live & ~pathLanes) {
    retry([&] { return fmt::format("lanes {:#x} of its warp", absent); });
    return false;
  }
  if (members & live & ~active)
    fail("lanes {:#x} skip an instruction that needs them",
         members & live & ~active);
  return true;
}

bool Warp::gatherMembers(const Row &members) {
  Mask named = 0, included = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    Mask team = members[lane] & -(active >> lane & 1);
    named |= team;
    included |= team & Mask{1} << lane;
  }
  if (included != active)
    fail("lanes {:#x} are not in their own member mask", active & ~included);
  return gather(named);
}

bool Warp::gatherAll() {
  if (live != allLanes)
    fail("the instruction needs a whole warp, and lanes {:#x} are gone", ~live);
  return gather(allLanes);
}

void Warp::poll(uint64_t address, uint64_t value) {
  constexpr uint64_t mixer = 0x9E3779B97F4A7C15;
  uint64_t key = ((address * mixer + value) * mixer + pc) * mixer + active;
  if (std::ranges::find(recentPolls, key) == recentPolls.end()) {
    std::shift_right(recentPolls.begin(), recentPolls.end(), 1);
    recentPolls[0] = key;
    grid.note(Progress::Real);
    return;
  }
  grid.isSpinning = true;
  grid.note(Progress::Doubtful);
  yield([&] {
    return fmt::format("address {:#x} to change from {}", address, value);
  });
}

void Warp::explainWait(const std::string &reason) const {
  grid.deadlockReport->push_back(
      fmt::format("thread {} of {} waits for {}, at instruction {}: {}",
                  index * warpSize + firstLane(active), block.name(), reason,
                  pc, program.sources[pc].text));
}

Mask Warp::test(Predicate predicate) const {
  const Row &row = *in(predicate.operand);
  Mask lanes = 0;
  for (unsigned lane = 0; lane < warpSize; ++lane)
    lanes |= Mask{row[lane] != 0} << lane;
  return predicate.negated ? ~lanes : lanes;
}

uint64_t Warp::uniform(Operand operand, bool isWide) const {
  uint64_t value = 0;
  for (unsigned half = 0; half < (isWide ? 2 : 1); ++half) {
    const Row &row = in(operand)[half];
    uint32_t word = row[firstLane(active)];
    Mask different = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      different |= Mask{row[lane] != word} << lane;
    if (different & active)
      fail("the lanes disagree on an operand that must be uniform");
    value |= uint64_t{word} << (32 * half);
  }
  return value;
}

void Warp::blend(Row &target, const Row &value) const {
  Row result;
  for (unsigned lane = 0; lane < warpSize; ++lane) {
    uint32_t keep = (active >> lane & 1) - 1;
    result[lane] = (target[lane] & keep) | (value[lane] & ~keep);
  }
  target = result;
}

PerLane<uint64_t> Warp::addresses(const Address &address) const {
  const Row *base = in(address.base);
  PerLane<uint64_t> result;
  if (address.isWide && address.space != Space::Shared)
    for (unsigned lane = 0; lane < warpSize; ++lane)
      result[lane] =
          (base[0][lane] | uint64_t{base[1][lane]} << 32) + address.offset;
  else
    for (unsigned lane = 0; lane < warpSize; ++lane)
      result[lane] = uint32_t(base[0][lane] + address.offset);
  return result;
}

std::byte *Warp::locateAnywhere(Space given, uint64_t generic, uint32_t bytes,
                                unsigned lane, Use use) {
  auto [space, address] = resolve(given, generic);
  if (space == Space::Shared)
    return block.shared.access(access(use, Mask{1} << lane), address, bytes);
  if (address & (bytes - 1))
    fail("address {:#x} is misaligned for {} bytes", address, bytes);
  if (space == Space::Global || space == Space::Const)
    return grid.global(address, bytes, isWrite(use));

  bool isLocal = space == Space::Local;
  const std::vector<std::byte> &parameters = grid.launch.parameters;
  size_t size = isLocal ? program.localBytes : parameters.size();
  if (address > size || bytes > size - address)
    fail("{} bytes at {} address {} are out of bounds, which end at {}", bytes,
         isLocal ? "local" : "parameter", address, size);
  if (isLocal)
    return &local[lane * size + address];
  if (isWrite(use))
    fail("a kernel's parameters are read-only");
  return const_cast<std::byte *>(&parameters[address]);
}

} // namespace emulator::ptx
