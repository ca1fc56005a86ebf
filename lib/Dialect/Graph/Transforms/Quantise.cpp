#include "Buckets.h"
#include "schema/Nf4.h"
#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/ParameterLayers.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include <numeric>

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_QUANTISEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The most elements that a record can have, so that on every rank they are
/// neighbours within one block of the checkpoint's tensor.
int64_t findSpan(MemberAttr member, MeshAttr mesh) {
  RankedTensorType type = member.getTensor();
  SmallVector<int64_t> local(getLocalShape(type, mesh));
  // A run spans the last dimension that is split, and all after it.
  int64_t run = 1, whole = 1;
  for (auto [own, extent] :
       llvm::zip_equal(llvm::reverse(local), llvm::reverse(type.getShape()))) {
    run *= own;
    whole *= extent;
    if (own != extent)
      break;
  }
  int64_t span = sprun::nf4::blockSize;
  for (int64_t length :
       {run, whole, member.getOffset(), member.getCheckpoint().getStart()})
    span = std::gcd(span, length);
  return span;
}

Value buildQuantised(OpBuilder &builder, Bucket bucket) {
  int64_t span = sprun::nf4::blockSize;
  for (Attribute member : bucket.members)
    span = std::gcd(span,
                    findSpan(cast<MemberAttr>(member), getMesh(bucket.first)));
  for (Attribute &each : bucket.members) {
    auto member = cast<MemberAttr>(each);
    CheckpointFields fields = member.getCheckpoint().getFields();
    fields.nf4Span = span;
    each = MemberAttr::get(builder.getContext(), CheckpointAttr::get(fields),
                           member.getTensor(), member.getOffset());
  }
  auto words = bucket.type.clone(
      {bucket.type.getDimSize(0),
       bucket.type.getDimSize(1) / span * sprun::nf4::countRecordWords(span)},
      builder.getI32Type());
  Location loc = bucket.first.getLoc();
  Value records = bucket.declare(builder, bucket.cut(words));
  if (!bucket.axes.empty())
    records = ReshardOp::create(builder, loc, words, records);
  return WidenOp::create(builder, loc, bucket.type, records, span);
}

struct Quantise : impl::QuantisePassBase<Quantise> {
  using Base::Base;

  void runOnOperation() override {
    ProgramOp program = getForwardProgram(getOperation());
    if (!program)
      return;
    DenseSet<StringAttr> spared;
    {
      OpenRegions open(program);
      for (auto op : listOps<ParameterOp>(program))
        if (!op.getFrozen() || op.getCheckpoint().getHead() ||
            op.getCheckpoint().getRouter() || op->use_empty() ||
            !llvm::all_of(op->getUsers(), llvm::IsaPred<LinearOp>))
          spared.insert(op.getCheckpoint().getKey());
    }
    ParameterLayers layers(program);
    formBuckets(
        program, "bucket/nf4/", shards ? getZeroAxes(getMesh(program)) : Axes(),
        [&](ParameterOp op) {
          return !spared.contains(op.getCheckpoint().getKey());
        },
        [&](OpBuilder &builder, Bucket bucket) {
          if (layers.of(bucket.first) < keptGathered)
            bucket.axes.clear();
          return buildQuantised(builder, std::move(bucket));
        });
  }
};

} // namespace
} // namespace spcc::graph
