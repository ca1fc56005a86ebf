// Collectives, as direct exchanges between the members of a group.
//
// MPI's own reductions have no bf16, choose their order of summation, and
// cannot say which rank is late. Here one rank sums each element, in f32 and in
// the group's order, so all ranks get the same bits on every run.

#ifndef SPRUN_BACKEND_CPU_COLLECTIVES_H
#define SPRUN_BACKEND_CPU_COLLECTIVES_H

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {

Task prepareCollective(CollectiveCall call, World &world, Team &team);

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_COLLECTIVES_H
