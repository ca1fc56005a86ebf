// How much an instruction has to do, which a device's rates turn into time.

#ifndef SPRUN_PLAN_WORK_H
#define SPRUN_PLAN_WORK_H

#include "plan/Mesh.h"

namespace sprun {

/// Operations for a GEMM and for attention, on rows that each hold one
/// document. For any other kernel, the bytes that it reads and writes.
double workOf(const Launch &launch, const Plan &plan);

/// For each query and key that see each other. It is 0 but for attention.
double operationsPerPair(const Launch &launch);
/// That of its mask, or 0.
int64_t windowOf(const Launch &attention, const Plan &plan);

/// What one rank sends to the others.
int64_t sentBytes(const Collective &collective, const Mesh &mesh);

} // namespace sprun

#endif // SPRUN_PLAN_WORK_H
