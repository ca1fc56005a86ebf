// Buckets, and copies to and from the host.

#include "Lowering.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

void lowerUnpack(UnpackOp op, Lowering &l) {
  for (auto [member, offset] :
       llvm::zip_equal(op.getMembers(), op.getOffsets()))
    l.alias(member,
            findMember(l.view(op.getBucket()), offset, l.localShape(member)));
}

/// Most terms were summed into the bucket as they were made.
void lowerPack(PackOp op, Lowering &l) {
  View bucket = l.accumulator(op);
  for (auto [term, offset] : llvm::zip_equal(op.getTerms(), op.getOffsets()))
    if (!l.isAccumulated(term))
      l.addTo(findMember(bucket, offset, l.localShape(term)), l.view(term));
}

void lowerWiden(WidenOp op, Lowering &l) {
  int64_t span = op.getSpanAttr().getInt();
  View to = l.temporary(tensorType(op).getElementType(), l.localShape(op),
                        plan::BufferKind::Parameters);
  int64_t records = l.bind(op, to).size() / span;
  l.launch<kernels::WidenNf4>(
      {.records =
           l.view(op.getRecords())
               .flat()
               .unflatten(0, {records, sprun::nf4::countRecordWords(span)}),
       .to = to.flat().unflatten(0, {records, span})});
}

void lowerOffload(OffloadOp op, Lowering &l) {
  l.hostPlaces[op] = l.offload(l.view(op.getInput()));
}

void lowerFetch(FetchOp op, Lowering &l) {
  l.fetch(l.hostPlaces.at(op.getInput()), l.allocate(op));
}

} // namespace

View findMember(const View &bucket, int64_t offset, ArrayRef<int64_t> shape) {
  return bucket.flat().slice(0, offset, 0).unflatten(0, shape);
}

void forEachMember(
    RankedTensorType type, ArrayAttr members,
    function_ref<void(CheckpointAttr, RankedTensorType, Cut)> declare) {
  if (!members)
    return declare({}, type, {});
  auto axes = AxesAttr::get(type.getContext(), Sharding::of(type).dims.back());
  for (auto member : members.getAsRange<MemberAttr>())
    declare(member.getCheckpoint(),
            member.getTensor().clone(type.getElementType()),
            {axes, member.getOffset()});
}

void addMemoryRules(LoweringRules &rules) {
  rules.add(lowerUnpack);
  rules.add(lowerPack);
  rules.add(lowerWiden);
  rules.add(lowerOffload);
  rules.add(lowerFetch);
}

} // namespace spcc::lowering
