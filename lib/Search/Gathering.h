// Chooses --keep-gathered: how many layers under ZeRO 3 keep whole weights in
// the memory that a trial leaves free.

#ifndef SPCC_LIB_SEARCH_GATHERING_H
#define SPCC_LIB_SEARCH_GATHERING_H

#include "Explorer.h"

namespace spcc {

bool mayKeepGathered(const PipelineOptions &options, const Request &request);

/// Whether it is one of ZeRO 3's all-gathers, which every micro-batch repeats.
bool regathersWeights(plan::InstructionOpInterface op);

/// The most tokens per second that keeping layers gathered could give a trial.
double findCeilingWithKept(const Trial &trial, const Request &request);

/// Replaces the outcome's trial and module, if keeping as many layers as fit is
/// faster by more than a tie, and at least ties with the `fastest` trial so
/// far.
void keepGathered(mlir::ModuleOp graph, const Request &request, double fastest,
                  Outcome &outcome);

} // namespace spcc

#endif // SPCC_LIB_SEARCH_GATHERING_H
