// Between blocks, each tp rank has a run of the tokens. Cut into chunks, a
// collective would scatter each chunk over the whole row. If instead a rank has
// its share of every chunk, then a chunk is rows that follow each other on both
// sides, and nothing is copied:
//
//   tokens     0 1 2 3 4 5 6 7
//   in runs    a a a a b b b b
//   in chunks  a a b b a a b b
//
// Ops on each token alone cannot tell, as long as all their operands agree.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_INTERLEAVING_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_INTERLEAVING_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::lowering {

/// The values whose tokens may be dealt by chunks. There are none if one would
/// meet a tensor that is dealt in runs, such as an input.
llvm::DenseSet<mlir::Value> findInterleaved(graph::ProgramOp program);

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_INTERLEAVING_H
