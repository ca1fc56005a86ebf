#include "Chunks.h"
#include "Policy.h"
#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_CHUNKALLTOALLSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The first all-to-all that sends back the op's results and nothing else, if
/// it can move up to the op. Recomputation may have made a second.
AllToAllOp findOutgoing(Operation *op) {
  auto isFromOp = [&](Value input) { return input.getDefiningOp() == op; };
  auto existsBeforeOp = [&](Value table) {
    return table.getDefiningOp()->isBeforeInBlock(op);
  };
  AllToAllOp first;
  for (Operation *user : op->getResult(0).getUsers())
    if (auto next = dyn_cast<AllToAllOp>(user);
        next && next.getFrom() == headDim &&
        next->getBlock() == op->getBlock() &&
        (!first || next->isBeforeInBlock(first)) &&
        llvm::all_of(next.getInputs(), isFromOp) &&
        llvm::all_of(next.getTables(), existsBeforeOp))
      first = next;
  return first;
}

/// The all-to-all just before the op, if all that it brings is for the op.
AllToAllOp findIncoming(Operation *op) {
  auto previous = dyn_cast_if_present<AllToAllOp>(op->getPrevNode());
  auto isForOp = [&](Value output) {
    return llvm::is_contained(op->getOperands(), output);
  };
  return previous && previous.getTo() == headDim &&
                 llvm::all_of(previous.getOutputs(), isForOp)
             ? previous
             : AllToAllOp();
}

struct Grouping {
  SequenceMixingOpInterface mixer;
  int64_t count;
  /// Null unless they are cut by these groups.
  AllToAllOp incoming, outgoing;
};

Grouping chooseGroups(SequenceMixingOpInterface op, MeshAttr mesh,
                      int64_t most) {
  Grouping groups{op, most, {}, findOutgoing(op)};
  while (!op.areGroupsSeparate(groups.count))
    --groups.count;
  SmallVector<int64_t> shape =
      getLocalShape(op.getHeadResults().front().getType(), mesh);
  // With several rows, the softmax statistics are stored group by group, so the
  // forward and the backward pass must have the same groups. With one row, the
  // incoming all-to-all is better cut by tokens.
  if (shape[rowDim] > 1)
    groups.incoming = findIncoming(op);
  else if (!groups.outgoing)
    groups.count = 1;
  else if (op.canGroupsShareOperands())
    groups.count = countEqualChunks(shape[headDim], most);
  return groups;
}

void cutByHeads(ProgramOp program, MeshAttr mesh, int64_t most) {
  // Choosing first keeps isBeforeInBlock from renumbering the block each time.
  SmallVector<Grouping> chosen;
  for (auto op : program.getOps<SequenceMixingOpInterface>())
    if (Grouping groups = chooseGroups(op, mesh, most); groups.count > 1)
      chosen.push_back(groups);
  OpenRegions open(program);
  for (auto [mixer, count, incoming, outgoing] : chosen) {
    OpBuilder builder(mixer);
    auto region = createRegion<HeadGroupsOp>(builder, mixer.getLoc(), count);
    for (Operation *op : std::array<Operation *, 3>{incoming, mixer, outgoing})
      if (op)
        appendTo(region, op);
  }
}

/// Q, K and V are copied on both sides of their all-to-all anyway, so cutting
/// it costs nothing. RoPE needs consecutive tokens, so there must be one row.
void cutByTokens(AllToAllOp op, MeshAttr mesh, int64_t most) {
  SmallVector<int64_t> shape =
      getLocalShape(op.getInputs().front().getType(), mesh);
  if (op.getInputs().size() > 1 && op.getFrom() == sequenceDim &&
      op.getTo() == headDim && shape[rowDim] == 1)
    op.setChunks(countEqualChunks(shape[sequenceDim], most));
}

struct ChunkAllToAlls : impl::ChunkAllToAllsPassBase<ChunkAllToAlls> {
  using Base::Base;

  void runOnOperation() override {
    if (chunks <= 1)
      return markAllAnalysesPreserved();
    MeshAttr mesh = getMesh(getOperation());
    for (auto program : getOperation().getOps<ProgramOp>()) {
      if (!getSequenceAxes(mesh).empty())
        cutByHeads(program, mesh, chunks);
      for (auto op : program.getOps<AllToAllOp>())
        cutByTokens(op, mesh, chunks);
    }
  }
};

} // namespace
} // namespace spcc::graph
