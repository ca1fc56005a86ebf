#ifndef SPRUN_BACKEND_CPU_MATMUL_H
#define SPRUN_BACKEND_CPU_MATMUL_H

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {

Task prepareMatmul(const KernelCall &call, Team &team);

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MATMUL_H
