// An export that may replace an engine's earlier one, and no other model.

#ifndef SPRUN_SERVE_REPEATEDEXPORT_H
#define SPRUN_SERVE_REPEATEDEXPORT_H

#include "engine/Engine.h"
#include "options/CommandOptions.h"

namespace sprun {

/// All ranks call this together. `weights` are those that the engine started
/// from.
void exportAgain(Engine &engine, const WeightSource &weights,
                 const OutputOptions &options, const Path &folder,
                 const Notify &notify);

} // namespace sprun

#endif // SPRUN_SERVE_REPEATEDEXPORT_H
