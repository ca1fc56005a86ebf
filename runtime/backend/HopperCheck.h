// Hopper's kernels use asynchronous instructions that a driver or a toolkit
// could get wrong without any error. So a job first tests them on its own GPU.

#ifndef SPRUN_BACKEND_HOPPERCHECK_H
#define SPRUN_BACKEND_HOPPERCHECK_H

#include "backend/Backend.h"

namespace sprun {

/// Returns the plan's target. If sm_90's attention or own GEMMs disagree
/// with sm_80's on a small problem, it warns and returns sm_80, which can use
/// the same buffers. Attention runs with the algorithms that the plan names.
/// If one of sm_80's disagrees with its algorithm 0, this throws.
Target findSoundTarget(const Plan &plan, World &world, const HostShare &share);

} // namespace sprun

#endif // SPRUN_BACKEND_HOPPERCHECK_H
