// The list of all kernels.

#ifndef SPRUN_SCHEMA_KERNELS_ANYKERNEL_H
#define SPRUN_SCHEMA_KERNELS_ANYKERNEL_H

#include "schema/kernels/Activation.h"
#include "schema/kernels/Attention.h"
#include "schema/kernels/Elementwise.h"
#include "schema/kernels/Experts.h"
#include "schema/kernels/Fp8.h"
#include "schema/kernels/FusedMatmul.h"
#include "schema/kernels/Generated.h"
#include "schema/kernels/LogProbs.h"
#include "schema/kernels/Loss.h"
#include "schema/kernels/Matmul.h"
#include "schema/kernels/Movement.h"
#include "schema/kernels/Norm.h"
#include "schema/kernels/Optimizer.h"
#include "schema/kernels/Ranking.h"
#include "schema/kernels/Recurrent.h"

namespace sprun::kernels {

/// One variant with the alternatives of several.
template <typename... Variants>
struct Joined;
template <typename Variant>
struct Joined<Variant> {
  using Type = Variant;
};
template <typename... First, typename... Second, typename... Rest>
struct Joined<std::variant<First...>, std::variant<Second...>, Rest...>
    : Joined<std::variant<First..., Second...>, Rest...> {};

/// A backend visits this, so it does not compile unless it has every kernel.
template <typename Operand>
using AnyKernel = typename Joined<
    MovementKernel<Operand>, ElementwiseKernel<Operand>, MatmulKernel<Operand>,
    FusedMatmulKernel<Operand>, Fp8Kernel<Operand>, NormKernel<Operand>,
    ActivationKernel<Operand>, AttentionKernel<Operand>,
    ShortConvKernel<Operand>, DeltaRuleKernel<Operand>, RoutingKernel<Operand>,
    SortedRowsKernel<Operand>, GroupedProductKernel<Operand>,
    LossKernel<Operand>, LogProbsKernel<Operand>, RankingKernel<Operand>,
    OptimizerKernel<Operand>, GeneratedKernel<Operand>>::Type;

/// Calls `visit` with each kernel, with all its arguments left out or zero.
template <typename Operand, typename Visit>
void forEachKernel(Visit visit) {
  [&]<typename... Kernels>(std::variant<Kernels...> *) {
    (visit(Kernels{}), ...);
  }(static_cast<AnyKernel<Operand> *>(nullptr));
}

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_ANYKERNEL_H
