#include "Buckets.h"

#include "Policy.h"
#include "spcc/Dialect/Graph/IR/Regions.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::graph {
namespace {

/// In elements, for each group of members and each rank's part.
constexpr int64_t memberAlignment = 128;

struct BucketLayout {
  /// The members of a group must follow each other, as they do in the program.
  int64_t add(ParameterOp op, MeshAttr mesh) {
    if (!op.getGroup() || op.getGroupAttr() != lastGroup)
      length = llvm::alignTo(length, memberAlignment);
    lastGroup = op.getGroupAttr();
    members.push_back(MemberAttr::get(op.getContext(), op.getCheckpoint(),
                                      op.getType(), length));
    return std::exchange(
        length,
        length + ShapedType::getNumElements(getLocalShape(op.getType(), mesh)));
  }

  SmallVector<Attribute> members;
  int64_t length = 0;
  StringAttr lastGroup;
};

Axes getSplitAxes(ParameterOp op) {
  Axes all;
  for (const Axes &axes : Sharding::of(op.getType()).dims)
    llvm::append_range(all, axes);
  return all;
}

RankedTensorType getBucketType(ParameterOp first, int64_t length,
                               const Axes &axes) {
  MeshAttr mesh = getMesh(first);
  Sharding whole{{getSplitAxes(first), {}}, {}};
  return whole.applyTo(RankedTensorType::get(
      {mesh.getSize(whole.dims[0]),
       static_cast<int64_t>(
           llvm::alignTo(length, memberAlignment * mesh.getSize(axes)))},
      first.getType().getElementType()));
}

} // namespace

ParameterOp Bucket::declare(OpBuilder &builder, Type stored) const {
  ParameterOp member = first;
  auto shaped = cast<ShapedType>(stored);
  // Whether it decays follows from this shape's rank.
  auto checkpoint = CheckpointAttr::get(
      {.name = builder.getStringAttr(name),
       .shape = member.getCheckpoint().isMatrix()
                    ? llvm::to_vector(shaped.getShape())
                    : SmallVector<int64_t>{shaped.getNumElements()}});
  return ParameterOp::create(builder, member.getLoc(), stored, checkpoint,
                             builder.getStrArrayAttr({"blocks", "elements"}),
                             /*group=*/nullptr, member.getFrozen(),
                             builder.getArrayAttr(members), /*state=*/nullptr);
}

RankedTensorType Bucket::cut(RankedTensorType whole) const {
  return Sharding{{Sharding::of(whole).dims[0], axes}, {}}.applyTo(whole);
}

Axes getZeroAxes(MeshAttr mesh) {
  Axes axes = getDataAxes(mesh);
  axes.append(getSequenceAxes(mesh));
  return axes;
}

Axes getSpareAxes(ParameterOp op, Axes axes) {
  Sharding sharding = Sharding::of(op);
  llvm::erase_if(axes, [&](Axis axis) { return sharding.isSplitBy(axis); });
  return axes;
}

void formBuckets(ProgramOp program, StringRef prefix, const Axes &axes,
                 function_ref<bool(ParameterOp)> takes,
                 function_ref<Value(OpBuilder &, Bucket)> build) {
  OpenRegions open(program);
  MeshAttr mesh = getMesh(program);
  // By layer, by whether the members are frozen and are matrices, by their
  // precision, and by the axes that split them.
  llvm::MapVector<std::tuple<Operation *, int, int, Type, Attribute>,
                  BucketLayout>
      layouts;
  // Each parameter's bucket and offset.
  DenseMap<StringAttr, std::pair<size_t, int64_t>> places;
  auto parameters = listOps<ParameterOp>(program);
  for (ParameterOp op : parameters) {
    StringAttr key = op.getCheckpoint().getKey();
    if (places.contains(key) || op.getMembers() || !takes(op))
      continue;
    auto *entry =
        layouts
            .try_emplace({op->getParentOp(), op.getFrozen(),
                          op.getCheckpoint().isMatrix(),
                          op.getType().getElementType(),
                          AxesAttr::get(op.getContext(), getSplitAxes(op))})
            .first;
    places[key] = {entry - layouts.begin(), entry->second.add(op, mesh)};
  }

  // DPO's reference reads each bucket, or a frozen copy, on its own.
  llvm::MapVector<std::tuple<size_t, int, int>, SmallVector<ParameterOp>>
      readers;
  DenseMap<std::pair<StringAttr, int>, int> occurrences;
  for (ParameterOp op : parameters)
    if (StringAttr key = op.getCheckpoint().getKey(); places.contains(key))
      readers[{places[key].first, op.getFrozen(),
               occurrences[{key, op.getFrozen()}]++}]
          .push_back(op);
  for (auto &[which, ops] : readers) {
    const BucketLayout &layout = layouts.begin()[std::get<0>(which)].second;
    ParameterOp first = ops.front();
    OpBuilder builder(first);
    Axes spare = getSpareAxes(first, axes);
    Value bucket = build(
        builder, {(prefix + Twine(std::get<0>(which))).str(), layout.members,
                  first, getBucketType(first, layout.length, spare), spare});
    SmallVector<Type> types;
    SmallVector<int64_t> offsets;
    for (ParameterOp op : ops) {
      types.push_back(op.getType());
      offsets.push_back(places[op.getCheckpoint().getKey()].second);
    }
    auto unpack =
        UnpackOp::create(builder, first.getLoc(), types, bucket, offsets);
    for (auto [op, member] : llvm::zip_equal(ops, unpack.getMembers())) {
      op.replaceAllUsesWith(member);
      op.erase();
    }
  }
}

} // namespace spcc::graph
