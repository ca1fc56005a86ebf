// The CPU's kernels. plan/KernelSignatures.cpp has their arguments, and
// docs/plan-format.md says what they compute.

#ifndef SPRUN_BACKEND_CPU_KERNELS_H
#define SPRUN_BACKEND_CPU_KERNELS_H

#include "backend/Backend.h"
#include "backend/cpu/Team.h"
#include "support/BFloat16.h"

namespace sprun::cpu {

struct Kernel {
  using Function = void (*)(const KernelCall &, Team &);

  /// `bf16` serves a call with any bf16 argument.
  Function f32;
  Function bf16 = nullptr;
  /// The bytes of scratch that each thread needs.
  int64_t (*scratch)(const KernelCall &) = nullptr;
};

using KernelTable = std::map<std::string_view, Kernel>;

/// Those that have vector code add the best version that this CPU can run.
void addMovementKernels(KernelTable &table);
void addElementwiseKernels(KernelTable &table);
void addActivationKernels(KernelTable &table);
void addNormKernels(KernelTable &table);
void addLossKernels(KernelTable &table);
void addRankingKernels(KernelTable &table);
void addOptimizerKernels(KernelTable &table);
void addMaskKernels(KernelTable &table);
void addFlashMaskKernels(KernelTable &table);
void addFlashMaskGradKernels(KernelTable &table);
void addOuterProductKernels(KernelTable &table);
void addWidenedProductKernels(KernelTable &table);

/// Only some CPUs have this one. It serves the matmuls for which
/// `sumsOuterProducts` holds.
constexpr std::string_view outerProductsKernel = "outer_products";
/// Serves the matmuls that oneDNN would run slowly.
constexpr std::string_view widenedProductKernel = "widened_product";

/// The rows of a table that a rank holds, from a kernel's `range` argument.
struct RowRange {
  RowRange(const Tensor &range, int64_t rows)
      : first(range ? range.at<int32_t>()[0] : 0),
        count(range ? std::clamp<int64_t>(range.at<int32_t>()[1], 0, rows)
                    : rows) {}

  /// The local row of a global index, or -1.
  int64_t find(int64_t index) const {
    return index >= first && index - first < count ? index - first : -1;
  }

  int64_t first, count;
};

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_KERNELS_H
