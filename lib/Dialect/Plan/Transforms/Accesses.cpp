#include "Accesses.h"

using namespace mlir;

namespace spcc::plan {

Access::Access(Value view, bool isWrite) : isWrite(isWrite) {
  ViewOp op = getViewOp(view);
  buffer = op.getBuffer();
  first = op.getOffsetAttr().getInt();
  end = op.getShiftAxes() ? op.getBufferOp().getBytesAttr().getInt()
                          : first + op.getSpanBytes();
}

SmallVector<Access> getAccesses(InstructionOpInterface op) {
  auto launch = dyn_cast<LaunchOp>(*op);
  ViewOp scratch = launch ? findArgument(launch, "scratch") : nullptr;
  SmallVector<Access> accesses;
  for (Value view : op.getReads())
    accesses.emplace_back(view, /*isWrite=*/false);
  for (Value view : op.getWrites())
    if (getViewOp(view) != scratch)
      accesses.emplace_back(view, /*isWrite=*/true);
  return accesses;
}

ViewOp findArgument(LaunchOp launch, StringRef name) {
  for (auto [own, view] : llvm::zip_equal(
           llvm::concat<const Attribute>(launch.getReadNames().getValue(),
                                         launch.getWriteNames().getValue()),
           launch.getOperands()))
    if (cast<StringAttr>(own) == name)
      return getViewOp(view);
  return nullptr;
}

SmallVector<size_t> findDeadlines(ArrayRef<InstructionOpInterface> ops) {
  // The later accesses of each buffer, the nearest last. A read looks only at
  // writes, since an input may have a reader in every layer.
  using Later = SmallVector<std::pair<Access, size_t>, 0>;
  DenseMap<Value, Later> uses, writes;
  SmallVector<size_t> deadlines(ops.size(), ops.size());
  for (size_t index = ops.size(); index-- > 0;) {
    SmallVector<Access> accesses = getAccesses(ops[index]);
    for (const Access &access : accesses) {
      auto later =
          llvm::reverse((access.isWrite ? uses : writes)[access.buffer]);
      auto found = llvm::find_if(later, [&](const auto &entry) {
        return entry.first.conflictsWith(access);
      });
      if (found != later.end())
        deadlines[index] = std::min(deadlines[index], found->second);
    }
    for (const Access &access : accesses) {
      uses[access.buffer].emplace_back(access, index);
      if (access.isWrite)
        writes[access.buffer].emplace_back(access, index);
    }
  }
  return deadlines;
}

} // namespace spcc::plan
