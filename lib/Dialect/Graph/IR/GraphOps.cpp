// The generated definitions, apart because they are slow to compile.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "mlir/IR/TypeUtilities.h"

static mlir::ParseResult parseAxes(mlir::OpAsmParser &parser,
                                   spcc::graph::AxesAttr &result) {
  spcc::graph::Axes axes;
  do {
    llvm::StringRef name;
    if (parser.parseKeyword(&name))
      return mlir::failure();
    axes.push_back(parser.getBuilder().getStringAttr(name));
  } while (succeeded(parser.parseOptionalStar()));
  result = spcc::graph::AxesAttr::get(parser.getContext(), axes);
  return mlir::success();
}

static void printAxes(mlir::OpAsmPrinter &printer, mlir::Operation *,
                      spcc::graph::AxesAttr axes) {
  llvm::interleave(
      axes.getValue(), printer,
      [&](spcc::graph::Axis axis) { printer << axis.getValue(); }, "*");
}

#include "spcc/Dialect/Graph/IR/GraphInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "spcc/Dialect/Graph/IR/GraphOps.cpp.inc"

void spcc::graph::GraphDialect::registerOperations() {
  addOperations<
#define GET_OP_LIST
#include "spcc/Dialect/Graph/IR/GraphOps.cpp.inc"
      >();
}
