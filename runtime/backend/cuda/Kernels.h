// The GPU's kernels, except for cuBLASLt's, which are in Matmul.h.
// schema/kernels declares their arguments and what they compute.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_H
#define SPRUN_BACKEND_CUDA_KERNELS_H

#include "backend/cuda/Launch.h"
#include "schema/kernels/AnyKernel.h"

namespace sprun::cuda {

void addKernel(const kernels::MovementKernel<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::ElementwiseKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::FusedMatmulKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::Fp8Transpose<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::NormKernel<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::ActivationKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::MaskTiles<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::FlashMask<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::FlashMaskGrad<Tensor> &call, Launcher &launcher);
/// As `Backend::countAlgorithms`. Any other `algorithm` runs as 0.
int64_t countAlgorithms(const kernels::FlashMask<Tensor> &call, Target target);
int64_t countAlgorithms(const kernels::FlashMaskGrad<Tensor> &call,
                        Target target);
void addKernel(const kernels::ShortConvKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::DeltaRuleKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::RoutingKernel<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::SortedRowsKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::GroupedProductKernel<Tensor> &call,
               Launcher &launcher);
void addKernel(const kernels::LossKernel<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::LogProbsKernel<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::RankingKernel<Tensor> &call, Launcher &launcher);
void addKernel(const kernels::OptimizerKernel<Tensor> &call,
               Launcher &launcher);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_H
