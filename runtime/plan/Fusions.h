// Where a GEMM and SwiGLU, or its gradient, can become one launch. The compiler
// and `sprun measure` both ask here, so what is timed is what can be chosen.

#ifndef SPRUN_PLAN_FUSIONS_H
#define SPRUN_PLAN_FUSIONS_H

#include "plan/Plan.h"

namespace sprun {

bool isFusedKernel(std::string_view kernel);

/// Instructions are known by their indices in the program.
struct Fusion {
  /// A GEMM that is cut into chunks of rows has a part for each.
  struct Part {
    size_t gemm;
    Launch fused;
  };

  std::vector<Part> parts;
  /// The launch of swiglu or swiglu_grad.
  size_t activation;
  /// Whether the parts must wait for the activation's place, as when gate and
  /// up are recomputed. Otherwise each takes the place of its GEMM.
  bool isLate = false;
};

/// Any of them can be made together. The program's buffers need no offsets yet.
std::vector<Fusion> findFusions(const Program &program,
                                std::span<const schema::Buffer> buffers);

struct UnfusedLaunches {
  Launch gemm, activation;
};

/// The two launches that a fused one stands for. What only they need is in
/// buffers of its own, whose numbers no plan has.
UnfusedLaunches unfuse(const Launch &fused, Target target);

} // namespace sprun

#endif // SPRUN_PLAN_FUSIONS_H
