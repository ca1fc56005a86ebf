// The generated definitions, apart because they are slow to compile.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "mlir/IR/TypeUtilities.h"

#include "spcc/Dialect/Graph/IR/GraphInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "spcc/Dialect/Graph/IR/GraphOps.cpp.inc"

void spcc::graph::GraphDialect::registerOperations() {
  addOperations<
#define GET_OP_LIST
#include "spcc/Dialect/Graph/IR/GraphOps.cpp.inc"
      >();
}
