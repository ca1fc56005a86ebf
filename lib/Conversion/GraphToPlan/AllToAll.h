// An all-to-all, which can travel in chunks of its tokens or of its heads.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_ALLTOALL_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_ALLTOALL_H

#include "Staging.h"

namespace spcc::lowering {

class AllToAll {
public:
  /// Allocates the op's results.
  AllToAll(graph::AllToAllOp op, Lowering &l);

  /// Sends one of `count` equal chunks along `dim`.
  void start(size_t dim, int64_t index, int64_t count);
  void startAll(size_t dim, int64_t count);
  /// Copies the chunk that was started so many from the first into the results.
  void finish(int64_t index) { finishCollective(l, arrivals[index]); }
  void finishAll();

private:
  graph::AxesAttr axes;
  Lowering &l;
  llvm::SmallVector<Part, 0> sent, received;
  llvm::SmallVector<Staging, 0> arrivals;
};

/// Whether the all-to-all beside a RoPE does it, in place of the copy that
/// packs or unpacks its heads.
bool isDoneByAllToAll(graph::RopeOp op, const Lowering &l);

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_ALLTOALL_H
