// Chooses a model's modules by name, as PEFT does.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_MODULEPATTERNS_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_MODULEPATTERNS_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

using ParameterKeys = llvm::DenseSet<mlir::StringAttr>;

// Each emits an error, and gives nothing, if a pattern matches no candidate.

/// As `target_modules`: a pattern is the last names of a module's path, or a
/// regular expression for all of it.
std::optional<ParameterKeys>
matchTargets(llvm::ArrayRef<std::string> patterns,
             llvm::ArrayRef<ParameterOp> candidates, bool hasExperts,
             mlir::Location loc);

/// As `target_parameters`: a pattern is the last names of a parameter's path.
std::optional<ParameterKeys>
matchParameters(llvm::ArrayRef<std::string> patterns,
                llvm::ArrayRef<ParameterOp> candidates, mlir::Location loc);

/// As `modules_to_save`: a pattern is the end of the path of a module that
/// holds the parameter, under any of its names.
std::optional<ParameterKeys>
matchModules(llvm::ArrayRef<std::string> patterns,
             llvm::ArrayRef<ParameterOp> candidates, mlir::Location loc);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_MODULEPATTERNS_H
