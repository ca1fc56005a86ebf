// The sizes are those of NCCL 2.28's default buffers on GPUs that NVLink joins.
// Over PCIe it takes less.

#include "plan/Reserve.h"

namespace sprun {

static constexpr int64_t mebibytes(int64_t count) { return count << 20; }

std::vector<CollectiveGroup> listGroups(const Plan &plan, int rank) {
  Mesh mesh(plan);
  std::vector<CollectiveGroup> groups;
  for (const Program &program : plan.programs)
    for (const Instruction &instruction : program.instructions)
      if (const Collective *collective = instruction.action.AsCollective()) {
        std::vector<int> ranks = mesh.groupOf(rank, collective->axes);
        auto found = std::ranges::find(groups, ranks, &CollectiveGroup::ranks);
        if (found == groups.end())
          found = groups.insert(found, {ranks});
        found->hasAllToAll |= collective->kind == CollectiveKind::AllToAll;
      }
  return groups;
}

Reserve::Reserve(const Plan &plan)
    : Reserve(targetOf(plan), Mesh(plan).rankCount()) {
  for (const CollectiveGroup &group : listGroups(plan, /*rank=*/0))
    addGroup(std::ssize(group.ranks), group.hasAllToAll);
}

void Reserve::addGroup(int64_t size, bool hasAllToAll) {
  constexpr int64_t ranksInNode = 8, bookkeeping = mebibytes(32);
  // On each channel, sending to a peer takes 2 MiB, and receiving 10.
  constexpr int64_t connection = collectiveChannels * mebibytes(12);
  // NVSwitch's own reductions have two buffers for each channel and rank.
  constexpr int64_t multicast = collectiveChannels * mebibytes(2);
  // Rings and trees connect a rank to two neighbours. Between nodes a tree has
  // more branches, and the sender needs full buffers too.
  int64_t neighbours = ranks > ranksInNode ? 4 : 2;
  // Send and receive have connections of their own within a node. To other
  // nodes they share a few small buffers.
  int64_t near = std::min(size, ranksInNode);
  int64_t peers = hasAllToAll ? near - 1 : 0;
  buffers += bookkeeping + (neighbours + peers) * connection + near * multicast;
}

int64_t Reserve::driver() const { return isGpu(target) ? mebibytes(1024) : 0; }

int64_t Reserve::nccl() const {
  // Its kernels and their stacks, which all groups share.
  constexpr int64_t code = mebibytes(768);
  return isGpu(target) && buffers > 0 ? code + buffers : 0;
}

} // namespace sprun
