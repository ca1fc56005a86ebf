#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace spcc::graph;

static ParseResult parseAxesList(AsmParser &parser,
                                 SmallVector<AxesAttr> &list) {
  // Only a scalar has an empty list, and then no keyword follows.
  StringRef word;
  if (failed(parser.parseOptionalKeyword(&word)))
    return success();
  SmallVector<Axis> axes;
  while (true) {
    if (std::optional<Axis> axis = symbolizeAxis(word))
      axes.push_back(*axis);
    else if (word != "_")
      return parser.emitError(parser.getCurrentLocation())
             << "expected dp, sp, tp, node or _, not '" << word << "'";
    if (failed(parser.parseOptionalStar())) {
      list.push_back(AxesAttr::get(parser.getContext(), axes));
      axes.clear();
      if (failed(parser.parseOptionalComma()))
        return success();
    }
    if (parser.parseKeyword(&word))
      return failure();
  }
}

static void printAxesList(AsmPrinter &printer, ArrayRef<AxesAttr> list) {
  llvm::interleaveComma(list, printer, [&](AxesAttr axes) {
    if (axes.getValue().empty())
      printer << "_";
    llvm::interleave(
        axes.getValue(), printer,
        [&](Axis axis) { printer << stringifyAxis(axis); }, "*");
  });
}

#include "spcc/Dialect/Graph/IR/GraphDialect.cpp.inc"
#include "spcc/Dialect/Graph/IR/GraphEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "spcc/Dialect/Graph/IR/GraphAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "spcc/Dialect/Graph/IR/GraphTypes.cpp.inc"

void GraphDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "spcc/Dialect/Graph/IR/GraphAttrs.cpp.inc"
      >();
  addTypes<TargetsType>();
  registerOperations();
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  bool isKnown = (name == meshAttrName && isa<MeshAttr>(value)) ||
                 (name == modelAttrName && isa<ModelAttr>(value)) ||
                 (name == dealAttrName && isa<DealAttr>(value)) ||
                 (name == optionsAttrName && isa<DictionaryAttr>(value));
  if (isKnown && isa<ModuleOp>(op))
    return success();
  return op->emitError() << "'" << name << "' is unknown or misplaced";
}

MeshAttr spcc::graph::getMesh(Operation *op) {
  for (Operation *scope = op; scope; scope = scope->getParentOp())
    if (isa<ModuleOp>(scope))
      if (auto mesh = scope->getAttrOfType<MeshAttr>(meshAttrName))
        return mesh;
  return MeshAttr::get(op->getContext(), 1, 1, 1, 1);
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               int64_t dp, int64_t sp, int64_t tp,
                               int64_t node) {
  if (std::min({dp, sp, tp, node}) < 1)
    return emitError() << "a mesh axis has at least one rank";
  return success();
}

int64_t MeshAttr::getSize(ArrayRef<Axis> axes) const {
  const int64_t sizes[] = {getDp(), getSp(), getTp(), getNode()};
  int64_t size = 1;
  for (Axis axis : axes)
    size *= sizes[llvm::to_underlying(axis)];
  return size;
}

Attribute AxesAttr::parse(AsmParser &parser, Type) {
  SmallVector<AxesAttr> list;
  if (parser.parseLess() || parseAxesList(parser, list) ||
      parser.parseGreater())
    return {};
  if (list.size() == 1)
    return list.front();
  parser.emitError(parser.getNameLoc(), "expected axes joined by '*'");
  return {};
}

void AxesAttr::print(AsmPrinter &printer) const {
  printer << "<";
  printAxesList(printer, *this);
  printer << ">";
}

LogicalResult ShardingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   ArrayRef<AxesAttr> dims, AxesAttr partial) {
  SmallVector<AxesAttr> lists(dims);
  if (partial)
    lists.push_back(partial);
  llvm::SmallSet<Axis, 4> seen;
  for (AxesAttr axes : lists)
    for (Axis axis : axes.getValue())
      if (!seen.insert(axis).second)
        return emitError() << "a sharding uses " << stringifyAxis(axis)
                           << " twice";
  if (partial && !llvm::is_sorted(partial.getValue()))
    return emitError() << "partial axes go in the order dp, sp, tp, node";
  return success();
}

LogicalResult
CheckpointAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                       StringAttr name, ArrayRef<int64_t> shape, FloatAttr,
                       FloatAttr, FloatAttr, ArrayAttr aliases, bool,
                       int64_t start, bool transposed, StringAttr) {
  if (name.empty() ||
      (aliases && !llvm::all_of(aliases, llvm::IsaPred<StringAttr>)))
    return emitError() << "a tensor's name and aliases are non-empty strings";
  double elements = 1;
  for (int64_t extent : shape)
    elements *= static_cast<double>(std::max<int64_t>(extent, 0));
  if (elements < 1 || elements > maxElements)
    return emitError() << "a tensor has from 1 to 2^42 elements";
  if (start < 0 || static_cast<double>(start) >= elements)
    return emitError() << "a part starts inside its tensor";
  if (transposed && shape.size() != 2)
    return emitError() << "only a matrix can be transposed";
  return success();
}

StringAttr CheckpointAttr::getKey() const {
  if (getStart() == 0)
    return getName();
  return StringAttr::get(getContext(),
                         getName().getValue() + ":" + Twine(getStart()));
}
