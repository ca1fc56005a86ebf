#include "Staging.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {

static void copyPart(Lowering &l, const View &from, const View &to,
                     const Part &part) {
  if (std::optional<FusedCall> call = part.fused) {
    call->getCarried() = call->op.getPacks() ? to : from;
    return call->launch(l, to.shape);
  }
  if (!part.rotation.table)
    return l.copy(from, to);
  auto byToken = [](const View &blocks) {
    return blocks.flatten(1, 1 + tokenDims).moveToFront(1);
  };
  View table = l.view(part.rotation.table);
  if (part.firstToken)
    table =
        table.slice(sequenceDim, *part.firstToken, from.shape[1 + sequenceDim]);
  l.rope(byToken(from), byToken(to), table, part.rotation.isInverse);
}

Staging::Staging(Lowering &l, ArrayRef<Part> parts) : wire(parts.front().view) {
  if (parts.size() == 1 && wire.isDense() && !parts.front().rotation.table &&
      !parts.front().fused)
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

Staging startCollective(Lowering &l, plan::CollectiveKind kind, AxesAttr axes,
                        ArrayRef<Part> sent, ArrayRef<Part> received) {
  Staging send(l, sent), receive(l, received);
  for (auto &[part, staged] : send.copies)
    copyPart(l, part.view, staged, part);
  l.collective(kind, axes.getValue(), send.wire, receive.wire);
  return receive;
}

void finishCollective(Lowering &l, const Staging &received) {
  for (const auto &[part, staged] : received.copies)
    copyPart(l, staged, part.view, part);
}

std::optional<View> findOwnBlock(const Lowering &l, const View &all, size_t dim,
                                 AxesAttr axes) {
  View blocks = all.cut(dim, l.getMesh().getSize(axes.getValue()));
  if (!blocks.isDense() || !all.shiftAxes.empty())
    return std::nullopt;
  return blocks.selectByRank(axes.getValue());
}

} // namespace spcc::lowering
