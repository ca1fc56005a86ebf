#ifndef SPCC_DIALECT_GRAPH_TRANSFORMS_PASSES_H
#define SPCC_DIALECT_GRAPH_TRANSFORMS_PASSES_H

#include "spcc/Dialect/Graph/IR/GraphDialect.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace spcc::graph {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_TRANSFORMS_PASSES_H
