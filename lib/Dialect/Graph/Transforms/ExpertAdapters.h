// LoRA on the experts' matrices, as PEFT's target_parameters has it.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_EXPERTADAPTERS_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_EXPERTADAPTERS_H

#include "ModulePatterns.h"

namespace spcc::graph {

/// The matrices of all trained experts.
llvm::SmallVector<ParameterOp> listExpertMatrices(ProgramOp program);

/// Gives each of the `chosen` matrices an A and a B, and a frozen copy of one a
/// frozen copy of them.
mlir::LogicalResult adaptExperts(ProgramOp program, const ParameterKeys &chosen,
                                 int64_t rank, double scale);

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_EXPERTADAPTERS_H
