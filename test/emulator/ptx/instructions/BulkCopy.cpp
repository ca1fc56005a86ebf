// cp.async.bulk and cp.reduce.async.bulk, with or without a tensor map. A load
// lands when its mbarrier is polled, and a store when its group is waited for.

#include "instructions/Instructions.h"
#include "instructions/TensorBox.h"
#include "machine/Block.h"

#include <cstring>

namespace emulator::ptx {
namespace {

constexpr uint32_t chunkBytes = SharedMemory::chunkBytes;

struct BulkCopy {
  bool isLoad;
  Transfer::Operation operation;
  Address shared;
  /// Of the data, or of the tensor map if there is a corner.
  Address global;
  std::vector<Operand> corner;
  Operand bytes;
  Address mbarrier;
};

TensorMap readTensorMap(Warp &warp, uint64_t address, unsigned lane) {
  auto [space, place] = resolve(Space::Generic, address);
  if (space == Space::Shared || space == Space::Local)
    fail("a tensor map must be in global memory or a __grid_constant__");
  constexpr uint32_t half = 64;
  std::array<std::byte, size_t{2} * half> bytes;
  for (uint32_t offset : {0U, half})
    std::memcpy(&bytes[offset],
                warp.locate(space, place + offset, half, lane, Use::Read),
                half);
  TensorMap map;
  std::memcpy(static_cast<void *>(&map), bytes.data(), sizeof map);
  return map;
}

Transfer plan(Warp &warp, const BulkCopy &copy, unsigned lane) {
  uint32_t shared = warp.addresses(copy.shared)[lane];
  uint64_t global = warp.addresses(copy.global)[lane];
  Transfer transfer{.operation = copy.operation};
  if (!copy.corner.empty()) {
    TensorMap map = readTensorMap(warp, global, lane);
    std::vector<int32_t> corner(copy.corner.size());
    for (size_t axis = 0; axis < corner.size(); ++axis)
      corner[axis] = (*warp.in(copy.corner[axis]))[lane];
    transfer.pieces = piecesOfBox(warp.grid, map, corner, shared, !copy.isLoad);
    constexpr uint8_t float32 = 7;
    if (copy.operation != Transfer::Operation::Copy && map.dataType != float32)
      fail("the emulator adds only tensors of f32");
    return transfer;
  }
  uint32_t bytes = (*warp.in(copy.bytes))[lane];
  if ((bytes | global) % chunkBytes)
    fail("a bulk copy of {} bytes at {:#x} is misaligned", bytes, global);
  std::byte *data = warp.grid.global(global, bytes, !copy.isLoad);
  for (uint32_t offset = 0; offset < bytes; offset += chunkBytes)
    transfer.pieces.push_back({data + offset, shared + offset, chunkBytes});
  return transfer;
}

StoreQueue &storeQueueOf(Warp &warp, unsigned lane) {
  return warp.block.storeQueues[warp.index * warpSize + lane];
}

void start(Warp &warp, const BulkCopy &copy, unsigned lane) {
  Transfer transfer = plan(warp, copy, lane);
  auto claim = [&](Use use, Agent agent, Epoch epoch) {
    Access access = warp.access(use, Mask{1} << lane);
    access.agent = agent;
    access.epoch = transfer.epoch = epoch;
    for (const Transfer::Piece &piece : transfer.pieces)
      warp.block.shared.access(access, piece.shared, chunkBytes);
  };
  if (copy.isLoad) {
    Mbarrier &barrier =
        warp.block.mbarrierAt(warp.addresses(copy.mbarrier)[lane],
                              warp.access(Use::StrongRead, Mask{1} << lane));
    claim(Use::AsyncWrite, barrier.agent, barrier.nextLoadEpoch());
    barrier.addLoad(std::move(transfer));
  } else {
    StoreQueue &queue = storeQueueOf(warp, lane);
    queue.agent = queue.agent ? queue.agent : warp.block.newAgent();
    claim(Use::AsyncRead, queue.agent, queue.committed + 1);
    queue.unread.push_back(std::move(transfer));
  }
  warp.grid.note(Progress::Real);
}

/// Waiting only for the reads frees the shared memory, and writes nothing yet.
void wait(Warp &warp, StoreQueue &queue, Epoch groupsLeft, bool onlyReads) {
  auto hasDue = [&](const std::deque<Transfer> &stores) {
    return !stores.empty() &&
           stores.front().epoch + groupsLeft <= queue.committed;
  };
  for (; hasDue(queue.unread); queue.unread.pop_front()) {
    Transfer &store = queue.unread.front();
    store.stage(warp.block.shared);
    warp.clock.advance(queue.agent, store.epoch);
    queue.unwritten.push_back(std::move(store));
  }
  for (; !onlyReads && hasDue(queue.unwritten); queue.unwritten.pop_front()) {
    queue.unwritten.front().store();
    warp.grid.note(Progress::Real);
  }
}

/// 0 for a copy without a tensor map.
unsigned takeRank(Form &form) {
  if (!form.take("tensor"))
    return 0;
  form.take("tile");
  std::string_view rank = form.takeOneOf({"1d", "2d", "3d", "4d", "5d"});
  form.require(!rank.empty());
  return rank[0] - '0';
}

void takeGlobalOperand(Form &form, unsigned rank, BulkCopy &copy) {
  if (rank == 0) {
    copy.global = form.address(Space::Global);
    return;
  }
  const std::vector<Argument> &parts = form.next().items;
  form.require(parts.size() == 2 && parts[1].items.size() == rank);
  copy.global = form.address(parts[0], Space::Generic);
  copy.global.offset += windowOf(copy.global.space);
  for (const Argument &coordinate : parts[1].items)
    copy.corner.push_back(form.input(coordinate, b32));
}

Action decodeCopy(Form &form) {
  unsigned rank = takeRank(form);
  Space to = form.takeSpace(), from = form.takeSpace();
  BulkCopy copy{to == Space::Shared, Transfer::Operation::Copy};
  if (copy.isLoad) {
    form.require(from == Space::Global);
    form.expect({"mbarrier::complete_tx::bytes"});
    copy.shared = form.address(Space::Shared);
    takeGlobalOperand(form, rank, copy);
  } else {
    form.require(to == Space::Global && from == Space::Shared);
    form.expect({"bulk_group"});
    if (form.take("reduce")) {
      form.require(form.take("add") && (rank > 0 || form.take("f32")));
      copy.operation = Transfer::Operation::AddF32;
    }
    takeGlobalOperand(form, rank, copy);
    copy.shared = form.address(Space::Shared);
  }
  if (rank == 0)
    copy.bytes = form.input(b32);
  if (copy.isLoad)
    copy.mbarrier = form.address(Space::Shared);
  if (form.take("L2::cache_hint"))
    form.input(b64);
  return [=](Warp &warp) {
    warp.eachActive([&](unsigned lane) { start(warp, copy, lane); });
  };
}

} // namespace

Action decodeBulkCopy(Form &form) {
  if (form.opcode != "cp" || !form.take("bulk"))
    return {};
  form.expect({"async"});
  if (form.take("commit_group"))
    return [](Warp &warp) {
      warp.eachActive(
          [&](unsigned lane) { ++storeQueueOf(warp, lane).committed; });
    };
  if (!form.take("wait_group"))
    return decodeCopy(form);
  return [onlyReads = form.take("read"),
          left = Epoch(form.immediate())](Warp &warp) {
    warp.eachActive([&](unsigned lane) {
      wait(warp, storeQueueOf(warp, lane), left, onlyReads);
    });
  };
}

} // namespace emulator::ptx
