#include "plan/GeneratedKernels.h"

#include "plan/LaunchArguments.h"
#include "plan/Require.h"
#include "schema/kernels/Generated.h"

namespace sprun {

void checkGeneratedCode(const Plan &plan) {
  if (plan.kernels.empty())
    return;
  bool isForGpu = isGpu(targetOf(plan));
  require(std::ranges::equal(plan.code,
                             kernels::listInstructionSets(targetOf(plan)), {},
                             &schema::CodeT::name),
          "its code is not for its target's instruction sets");
  for (const schema::CodeT &code : plan.code)
    require(code.entries.size() == (isForGpu ? 0 : plan.kernels.size()) &&
                std::ranges::all_of(
                    code.entries,
                    [&](uint32_t start) { return start < code.bytes.size(); }),
            "its code lacks a kernel");
  for (const schema::KernelT &kernel : plan.kernels)
    require(kernel.tasks > 0 && kernel.tasks < int64_t{1} << 44 &&
                (kernel.threads > 0) == isForGpu,
            "it has a generated kernel with no possible size");
}

static bool fitsOperands(std::span<const View *const> views,
                         const std::vector<schema::KernelOperandT> &operands) {
  auto fits = [](const View *view, const schema::KernelOperandT &operand) {
    return view && view->dtype == operand.dtype &&
           view->shape == operand.shape && view->strides == operand.strides &&
           operand.alignment > 0 && view->offset % operand.alignment == 0 &&
           view->shift_bytes % operand.alignment == 0;
  };
  return std::ranges::count(views, nullptr) + operands.size() == views.size() &&
         std::ranges::equal(views.first(operands.size()), operands, fits);
}

void checkGeneratedLaunch(const Launch &launch, const Plan &plan) {
  auto call = matchLaunch<kernels::Generated>(launch);
  if (!call)
    return;
  require(call->number >= 0 && call->number < std::ssize(plan.kernels),
          "is no kernel of the plan's");
  const schema::KernelT &kernel = plan.kernels[call->number];
  require(fitsOperands(call->x, kernel.reads) &&
              fitsOperands(call->y, kernel.writes),
          "has other operands than its code was made for");
}

} // namespace sprun
