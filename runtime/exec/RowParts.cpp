#include "exec/RowParts.h"

namespace sprun {

RowParts::RowParts(const KernelCall &whole, RowSplit split, Backend &backend,
                   Stream stream)
    : split(split) {
  for (int64_t first = 0; first < split.rows; first += split.partRows()) {
    KernelCall call = whole;
    auto narrow = [&](const char *name, size_t dim) {
      Tensor &matrix = call.tensors.at(name);
      int64_t tokens = matrix.shape[dim] / split.rows;
      matrix.data +=
          first * tokens * matrix.strides[dim] * sizeOf(matrix.dtype);
      matrix.shape[dim] =
          std::min(split.partRows(), split.rows - first) * tokens;
    };
    narrow("a", split.isDepth ? 1 : 0);
    narrow(split.isDepth ? "b" : "c", 0);
    Part &part = parts.emplace_back(Part{first, backend.prepare(call, stream)});
    if (call.scalar("accumulate") == 0)
      part.blank = backend.prepare({"zero", {{"to", call["c"]}}}, stream);
  }
}

void RowParts::queue(BatchFill fill) const {
  for (const Part &part : parts)
    if (const Task &task =
            part.firstRow < fill.rows ? part.compute : part.blank)
      task();
}

} // namespace sprun
