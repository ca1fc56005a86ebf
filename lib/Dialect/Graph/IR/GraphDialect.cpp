#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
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
    if (word != "_")
      axes.push_back(Axis::get(parser.getContext(), word));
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
        [&](Axis axis) { printer << axis.getValue(); }, "*");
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
  return MeshAttr::get(op->getContext(), {}, {});
}

/// Null if the axes are distinct.
static Axis findRepeated(ArrayRef<Axis> axes) {
  for (auto [index, axis] : llvm::enumerate(axes))
    if (llvm::is_contained(axes.take_front(index), axis))
      return axis;
  return {};
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<Axis> axes, ArrayRef<int64_t> sizes) {
  assert(axes.size() == sizes.size());
  if (Axis axis = findRepeated(axes))
    return emitError() << "a mesh has the axis " << axis.getValue() << " twice";
  if (llvm::any_of(sizes, [](int64_t size) { return size < 1; }))
    return emitError() << "a mesh axis has at least one rank";
  return success();
}

int64_t MeshAttr::getSize(ArrayRef<Axis> axes) const {
  int64_t ranks = 1;
  for (auto [axis, size] : llvm::zip(getAxes(), getSizes()))
    if (llvm::is_contained(axes, axis))
      ranks *= size;
  return ranks;
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SmallVector<Axis> axes;
  SmallVector<int64_t> sizes;
  auto parseOne = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return failure();
    axes.push_back(Axis::get(parser.getContext(), name));
    return parser.parseInteger(sizes.emplace_back());
  };
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseOne))
    return {};
  return parser.getChecked<MeshAttr>(start, parser.getContext(), axes, sizes);
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << "<";
  llvm::interleaveComma(llvm::zip(getAxes(), getSizes()), printer,
                        [&](auto entry) {
                          auto [axis, size] = entry;
                          printer << axis.getValue() << " = " << size;
                        });
  printer << ">";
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
                                   ArrayRef<AxesAttr> dims, AxesAttr partial,
                                   int64_t rounds) {
  Axes all(partial ? partial.getValue() : ArrayRef<Axis>());
  if (!llvm::is_sorted(all, comesBefore))
    return emitError() << "partial axes are sorted by the length of their "
                          "names, and then alphabetically";
  for (AxesAttr axes : dims)
    llvm::append_range(all, axes.getValue());
  if (Axis axis = findRepeated(all))
    return emitError() << "a sharding uses " << axis.getValue() << " twice";
  if (rounds < 0 || (rounds > 0 && (dims.size() <= sequenceDim ||
                                    dims[sequenceDim].getValue().empty())))
    return emitError() << "only a split sequence can be interleaved, in one "
                          "round or more";
  return success();
}

LogicalResult
CheckpointAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                       StringAttr name, ArrayRef<int64_t> shape, FloatAttr,
                       FloatAttr, FloatAttr, ArrayAttr aliases, bool,
                       int64_t start, bool transposed, StringAttr, StringAttr,
                       int64_t nf4Span, int64_t expertParts, bool interleaved,
                       ArrayAttr byExpert, bool, bool) {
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
  if (transposed && shape.size() != (expertParts ? 3 : 2))
    return emitError() << "only a matrix can be transposed";
  if (nf4Span != 0 && !sprun::nf4::isSpan(nf4Span))
    return emitError() << "an nf4_span divides 64";
  if (expertParts == 0 && (interleaved || byExpert))
    return emitError() << "interleaved and by_expert need expert_parts";
  if (expertParts != 0 &&
      (expertParts < 0 || start != 0 || shape.size() < 2 || shape.size() > 3 ||
       shape[transposed ? 2 : 1] % expertParts != 0))
    return emitError() << "experts are a whole tensor of 2 or 3 dimensions, "
                          "whose rows expert_parts divides";
  auto isPattern = [](Attribute each) {
    auto text = dyn_cast<StringAttr>(each);
    return text && text.getValue().count('*') == 1;
  };
  if (byExpert && (byExpert.size() % expertParts != 0 ||
                   !llvm::all_of(byExpert, isPattern)))
    return emitError() << "by_expert has a name with one * for each part";
  return success();
}

CheckpointFields CheckpointAttr::getFields() const {
  return {getName(),        llvm::to_vector(getShape()),
          getMean(),        getDeviation(),
          getBound(),       getAliases(),
          getHead(),        getStart(),
          getTransposed(),  getAdapts(),
          getOrigin(),      getNf4Span(),
          getExpertParts(), getInterleaved(),
          getByExpert(),    getRouter(),
          getBuffer()};
}

StringAttr CheckpointAttr::getKey() const {
  if (getStart() == 0)
    return getName();
  return StringAttr::get(getContext(),
                         getName().getValue() + ":" + Twine(getStart()));
}
