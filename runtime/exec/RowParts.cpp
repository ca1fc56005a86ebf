#include "exec/RowParts.h"

namespace sprun {

RowParts::RowParts(const kernels::Matmul<Tensor> &whole, RowSplit split,
                   Backend &backend, Stream stream)
    : split(split) {
  for (int64_t first = 0; first < split.rows; first += split.partRows()) {
    kernels::Matmul<Tensor> call = whole;
    // The winner was timed on another shape.
    call.algorithm.reset();
    auto narrow = [&](Tensor &matrix, size_t dim) {
      int64_t tokens = matrix.shape[dim] / split.rows;
      matrix =
          matrix.slice(dim, first * tokens,
                       std::min(split.partRows(), split.rows - first) * tokens);
    };
    narrow(call.a, split.isDepth ? 1 : 0);
    narrow(split.isDepth ? call.b : call.c, 0);
    call.accumulate |= split.isDepth && first > 0;
    Part &part = parts.emplace_back(Part{first, backend.prepare(call, stream)});
    if (!call.accumulate)
      part.clear = backend.prepare(kernels::Zero<Tensor>{.to = call.c}, stream);
  }
}

void RowParts::queue(BatchFill fill) const {
  for (const Part &part : parts)
    if (const Task &task =
            part.firstRow < fill.rows ? part.compute : part.clear)
      task();
}

} // namespace sprun
