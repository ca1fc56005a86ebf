// The generated definitions, and the syntax that they call for.

#include "spcc/Dialect/Plan/IR/PlanOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace spcc::plan;

/// `(a = %0, b = %1)`
static ParseResult
parseNamedViews(OpAsmParser &parser,
                SmallVectorImpl<OpAsmParser::UnresolvedOperand> &views,
                ArrayAttr &names) {
  SmallVector<StringRef> words;
  auto parseOne = [&] {
    return failure(parser.parseKeyword(&words.emplace_back()) ||
                   parser.parseEqual() ||
                   parser.parseOperand(views.emplace_back()));
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOne))
    return failure();
  names = parser.getBuilder().getStrArrayAttr(words);
  return success();
}

static void printNamedViews(OpAsmPrinter &printer, Operation *,
                            OperandRange views, ArrayAttr names) {
  printer << "(";
  llvm::interleaveComma(llvm::zip(names.getAsValueRange<StringAttr>(), views),
                        printer, [&](auto pair) {
                          printer << std::get<0>(pair) << " = "
                                  << std::get<1>(pair);
                        });
  printer << ")";
}

#include "spcc/Dialect/Plan/IR/PlanDialect.cpp.inc"
#include "spcc/Dialect/Plan/IR/PlanEnums.cpp.inc"
#include "spcc/Dialect/Plan/IR/PlanInterfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "spcc/Dialect/Plan/IR/PlanTypes.cpp.inc"

#define GET_OP_CLASSES
#include "spcc/Dialect/Plan/IR/PlanOps.cpp.inc"

void PlanDialect::initialize() {
  addTypes<BufferType, ViewType, EventType>();
  addOperations<
#define GET_OP_LIST
#include "spcc/Dialect/Plan/IR/PlanOps.cpp.inc"
      >();
}
