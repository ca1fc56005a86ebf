#ifndef SPRUN_BACKEND_CPU_MATMUL_H
#define SPRUN_BACKEND_CPU_MATMUL_H

#include "backend/cpu/Kernels.h"

namespace sprun::cpu {

/// Whether it adds to f32 the product of bf16 operands that are both stored
/// with the depth as their slow dimension.
bool sumsOuterProducts(const KernelCall &call);

Task prepareMatmul(const KernelCall &call, Team &team);

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MATMUL_H
