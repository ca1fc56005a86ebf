// A GEMM in parts by rows of the batch, for a pass that is not full.
//
// An empty row's gradients are zero whatever its activations are, as long as
// they are finite. So its part of a product is zeroed and not computed.

#ifndef SPRUN_EXEC_ROWPARTS_H
#define SPRUN_EXEC_ROWPARTS_H

#include "backend/Backend.h"
#include "plan/RowSplit.h"

namespace sprun {

class RowParts {
public:
  RowParts(const KernelCall &whole, RowSplit split, Backend &backend,
           Stream stream);

  void queue(BatchFill fill) const;

  RowSplit split;

private:
  struct Part {
    int64_t firstRow;
    /// A sum needs no blanking.
    Task compute, blank;
  };

  std::vector<Part> parts;
};

} // namespace sprun

#endif // SPRUN_EXEC_ROWPARTS_H
