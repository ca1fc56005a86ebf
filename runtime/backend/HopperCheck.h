// Hopper's attention rests on asynchronous instructions that a driver or a
// toolkit could get wrong in silence. So a job first tries it on its own GPU.

#ifndef SPRUN_BACKEND_HOPPERCHECK_H
#define SPRUN_BACKEND_HOPPERCHECK_H

#include "backend/Backend.h"

namespace sprun {

/// The plan's target; or, after a warning, sm_80 if its kernels and sm_90's
/// disagree on a small problem. They fit the same buffers.
Target findSoundTarget(const Plan &plan, World &world, const HostShare &share);

} // namespace sprun

#endif // SPRUN_BACKEND_HOPPERCHECK_H
