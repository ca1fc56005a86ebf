// The graph dialect, its attributes and its types.

#ifndef SPCC_DIALECT_GRAPH_IR_GRAPHDIALECT_H
#define SPCC_DIALECT_GRAPH_IR_GRAPHDIALECT_H

#include "schema/Contract.h"
#include "schema/Nf4.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"

namespace spcc::graph {
/// A mesh axis is its name.
using Axis = mlir::StringAttr;

/// The parameters of a CheckpointAttr, by name.
struct CheckpointFields {
  mlir::StringAttr name;
  llvm::SmallVector<int64_t> shape;
  mlir::FloatAttr mean, deviation, bound;
  mlir::ArrayAttr aliases;
  bool head = false;
  int64_t start = 0;
  bool transposed = false;
  mlir::StringAttr adapts, origin;
  int64_t nf4Span = 0, expertParts = 0;
  bool interleaved = false;
  mlir::ArrayAttr byExpert;
  bool router = false, buffer = false;
};
} // namespace spcc::graph

#include "spcc/Dialect/Graph/IR/GraphDialect.h.inc"
#include "spcc/Dialect/Graph/IR/GraphEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "spcc/Dialect/Graph/IR/GraphAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "spcc/Dialect/Graph/IR/GraphTypes.h.inc"

namespace spcc::graph {

/// The dimensions of a tensor with a value per token.
constexpr int64_t rowDim = 0;
constexpr int64_t sequenceDim = 1;
constexpr int64_t headDim = 2;
/// How many of them count tokens; the rest are a token's features.
constexpr int64_t tokenDims = 2;

using sprun::maskPlanes;
using sprun::rankingPlanes;
constexpr int64_t optimizerSettings = sprun::adamw::settingNames.size();

/// Keeps every sum of buffer sizes far from overflowing 64 bits.
constexpr double maxElements = 0x1p42;

/// Attributes of the module.
constexpr llvm::StringLiteral meshAttrName = "graph.mesh";
constexpr llvm::StringLiteral modelAttrName = "graph.model";
/// Of the layer whose heads are spread the least evenly.
constexpr llvm::StringLiteral dealAttrName = "graph.deal";
/// The options that a graph was emitted with, which are its defaults.
constexpr llvm::StringLiteral optionsAttrName = "graph.options";

constexpr llvm::StringLiteral forwardProgramName = "forward";
constexpr llvm::StringRef lossOutputName = sprun::outputs::loss;

/// The mesh of the module around `op`; one rank if it has none.
MeshAttr getMesh(mlir::Operation *op);

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_GRAPHDIALECT_H
