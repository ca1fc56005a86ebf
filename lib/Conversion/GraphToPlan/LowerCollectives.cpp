// A collective exchanges flat buffers with a block for each rank. Tensors whose
// blocks do not already lie that way are copied in and out.

#include "Lowering.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// `view` cut along `dim`, with the index of the block as dimension 0.
View cut(const View &view, size_t dim, int64_t blocks) {
  return view.unflatten(dim, {blocks, view.shape[dim] / blocks})
      .moveToFront(dim);
}

/// `view` as a single block.
View whole(const View &view) { return view.flatten(0, 0); }

/// A tensor on one side of a collective, and the RoPE, if any, that is done on
/// its way to or from the wire.
struct Part {
  View view;
  RopeOp rope;
  /// If it is a chunk, where that starts among the tokens.
  std::optional<int64_t> firstToken;
};

void move(Lowering &l, const View &from, const View &to, const Part &part) {
  RopeOp rope = part.rope;
  if (!rope)
    return l.copy(from, to);
  auto byToken = [](const View &blocks) {
    return blocks.flatten(1, 1 + tokenDims).moveToFront(1);
  };
  View table = l.view(rope.getTable());
  if (part.firstToken)
    table =
        table.slice(sequenceDim, *part.firstToken, from.shape[1 + sequenceDim]);
  l.rope(byToken(from), byToken(to), table, rope.getInverse());
}

/// One side of a collective: the buffer on the wire, and the copies between it
/// and the tensors.
struct Staging {
  Staging(Lowering &l, ArrayRef<Part> parts) : wire(parts.front().view) {
    if (parts.size() == 1 && wire.isDense() && !parts.front().rope)
      return;
    int64_t blocks = wire.shape[0], size = 0;
    for (const Part &part : parts)
      size += part.view.size() / blocks;
    wire = l.temporary(wire.element, {blocks, size},
                       plan::BufferKind::Communication);
    View next = wire;
    for (const Part &part : parts) {
      copies.emplace_back(
          part, next.unflatten(1, ArrayRef(part.view.shape).drop_front()));
      next.offset += part.view.size() / blocks;
    }
  }

  View wire;
  SmallVector<std::pair<Part, View>, 1> copies;
};

/// Returns what is still to be copied from the wire.
Staging start(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
              ArrayRef<Part> sent, ArrayRef<Part> received) {
  Staging send(l, sent), receive(l, received);
  for (auto &[part, staged] : send.copies)
    move(l, part.view, staged, part);
  l.collective(kind, axes.getValue(), send.wire, receive.wire);
  return receive;
}

void finish(Lowering &l, const Staging &receive) {
  for (const auto &[part, staged] : receive.copies)
    move(l, staged, part.view, part);
}

/// Equal chunks of so many tokens.
int64_t countChunks(const Lowering &l, int64_t tokens) {
  int64_t count = l.chunks;
  while (tokens % count != 0)
    --count;
  return count;
}

void exchange(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
              const View &sent, const View &received) {
  finish(l, start(l, kind, axes, Part{sent}, Part{received}));
}

template <typename OpType>
int64_t groupSize(OpType op, Lowering &l) {
  return l.getMesh().getSize(op.getAxes().getValue());
}

/// A gather or a scatter of interleaved tokens, a chunk at a time.
void exchangeChunks(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
                    const View &own, const View &all) {
  int64_t tokens = own.shape[0], size = tokens / countChunks(l, tokens);
  int64_t blocks = all.shape[0] / tokens;
  for (int64_t first = 0; first < tokens; first += size) {
    View sent = whole(own.slice(0, first, size));
    View received = cut(all.slice(0, first * blocks, size * blocks), 0, blocks);
    if (kind == plan::CollectiveKind::ReduceScatter)
      std::swap(sent, received);
    exchange(l, kind, axes, sent, received);
  }
}

/// The RoPE that alone reads an all-to-all's output, if unpacking can do it.
RopeOp findRopeAfter(AllToAllOp op, Value output, const Lowering &l) {
  if (op.getFrom() != headDim || !output.hasOneUse())
    return {};
  auto rope = dyn_cast<RopeOp>(*output.user_begin());
  return rope && l.hasView(rope.getTable()) ? rope : RopeOp();
}

void lowerAllToAll(AllToAllOp op, Lowering &l) {
  int64_t blocks = groupSize(op, l);
  SmallVector<Part, 3> sent, received;
  for (auto [input, output] :
       llvm::zip_equal(op.getInputs(), op.getOutputs())) {
    RopeOp before = l.hasView(input) ? RopeOp() : input.getDefiningOp<RopeOp>();
    Value source = before ? Value(before.getInput()) : input;
    sent.push_back({cut(l.view(source), op.getTo(), blocks), before});
    RopeOp after = findRopeAfter(op, output, l);
    Value result = after ? Value(after) : output;
    received.push_back({cut(l.allocate(result), op.getFrom(), blocks), after});
  }
  // Q, K and V are copied on both sides anyway, so chunks of them cost nothing.
  // RoPE takes tokens that follow each other, as a chunk of one row does.
  const Shape &shape = sent.front().view.shape;
  bool isCut = sent.size() > 1 && op.getFrom() == sequenceDim &&
               op.getTo() == headDim && shape[1 + rowDim] == 1;
  int64_t count = isCut ? countChunks(l, shape[1 + sequenceDim]) : 1;
  auto chunkOf = [&](ArrayRef<Part> parts, int64_t index) {
    return llvm::map_to_vector<3>(parts, [&](const Part &part) -> Part {
      if (count == 1)
        return part;
      int64_t size = part.view.shape[1 + sequenceDim] / count;
      return {part.view.slice(1 + sequenceDim, index * size, size), part.rope,
              index * size};
    });
  };
  SmallVector<Staging, 4> arrivals;
  for (int64_t index = 0; index < count; ++index)
    arrivals.push_back(start(l, plan::CollectiveKind::AllToAll, op.getAxes(),
                             chunkOf(sent, index), chunkOf(received, index)));
  for (const Staging &arrival : arrivals)
    finish(l, arrival);
}

void lowerAllGather(AllGatherOp op, Lowering &l) {
  if (l.interleaved.contains(op.getInput()))
    return exchangeChunks(l, plan::CollectiveKind::AllGather, op.getAxes(),
                          l.view(op.getInput()).tokens(),
                          l.allocate(op).tokens());
  exchange(l, plan::CollectiveKind::AllGather, op.getAxes(),
           whole(l.view(op.getInput())),
           cut(l.allocate(op), op.getFrom(), groupSize(op, l)));
}

void lowerReduceScatter(ReduceScatterOp op, Lowering &l) {
  if (l.interleaved.contains(op))
    return exchangeChunks(l, plan::CollectiveKind::ReduceScatter, op.getAxes(),
                          l.allocate(op).tokens(),
                          l.view(op.getInput()).tokens());
  exchange(l, plan::CollectiveKind::ReduceScatter, op.getAxes(),
           cut(l.view(op.getInput()), op.getTo(), groupSize(op, l)),
           whole(l.allocate(op)));
}

void lowerAllReduce(AllReduceOp op, Lowering &l) {
  exchange(l, plan::CollectiveKind::AllReduce, op.getAxes(),
           whole(l.view(op.getInput())),
           whole(l.allocateOver(op, op.getInput())));
}

void lowerSlice(SliceOp op, Lowering &l) {
  l.copy(cut(l.view(op.getInput()), op.getTo(), groupSize(op, l))
             .selectByRank(op.getAxes().getValue()),
         l.allocate(op));
}

} // namespace

bool isDoneByAllToAll(RopeOp op, const Lowering &l) {
  if (l.hasView(op))
    return true;
  // Packing reads the input later, by when another user could have replaced it.
  if (!op->hasOneUse() || !op.getInput().hasOneUse())
    return false;
  auto user = dyn_cast<AllToAllOp>(*op->user_begin());
  return user && user.getTo() == headDim;
}

void addCollectiveRules(LoweringRules &rules) {
  rules.add(lowerAllToAll);
  rules.add(lowerAllGather);
  rules.add(lowerReduceScatter);
  rules.add(lowerAllReduce);
  rules.add(lowerSlice);
}

} // namespace spcc::lowering
