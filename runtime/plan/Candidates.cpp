#include "plan/Candidates.h"

#include "plan/Fusions.h"
#include "plan/LaunchArguments.h"
#include "schema/kernels/AnyKernel.h"
#include "support/Text.h"

#include <fmt/format.h>

#include <ranges>
#include <set>

namespace sprun {
namespace {

std::string describeType(const View *view) {
  return lowerCase(schema::EnumNameDType(view->dtype));
}

std::string describeFlag(bool isSet, std::string_view name) {
  return isSet ? fmt::format(" {}", name) : "";
}

std::string describeProduct(const View *left, const View *result) {
  return fmt::format("m={} n={} k={}", result->shape[0], result->shape[1],
                     left->shape[1]);
}

/// As in BLAS, N is a matrix as it is stored, and T is a transposed one.
std::string describeCall(const kernels::Matmul<const View *> &call) {
  auto layoutOf = [](const View *x) { return x->strides[1] == 1 ? 'N' : 'T'; };
  return fmt::format("{} {}{} {}{}{}", describeProduct(call.a, call.c),
                     layoutOf(call.a), layoutOf(call.b), describeType(call.a),
                     describeFlag(call.c->dtype != call.a->dtype, "to f32"),
                     describeFlag(call.accumulate, "accumulate"));
}

std::string describeCall(const kernels::Fp8Matmul<const View *> &call) {
  return fmt::format("{} to {}{}{}{}", describeProduct(call.a, call.c),
                     describeType(call.c),
                     describeFlag(call.bScales->shape[0] > 1, "row_scales"),
                     describeFlag(call.accumulate, "accumulate"),
                     describeFlag(call.fastAccumulation, "fast_accumulation"));
}

std::string describeCall(const kernels::MatmulSwiGlu<const View *> &call) {
  return fmt::format("{} {}{}", describeProduct(call.x, call.y),
                     describeType(call.x), describeFlag(!call.gate, "only_y"));
}

std::string describeCall(const kernels::MatmulSwiGluGrad<const View *> &call) {
  return fmt::format("{} {}", describeProduct(call.dout, call.dup),
                     describeType(call.dout));
}

template <typename Attention>
std::string describeCall(const Attention &call) {
  const Shape &q = call.q->shape, &v = call.v->shape;
  return fmt::format(
      "rows={} length={} heads={} kv_heads={} size={}{} {}{}{}", q[0], q[1],
      q[2], v[2], q[3],
      describeFlag(v[3] != q[3], fmt::format("value_size={}", v[3])),
      describeType(call.q), describeFlag(call.dropout.has_value(), "dropout"),
      describeFlag(call.softCap.has_value(), "soft_cap"));
}

template <template <typename> class... Kernels>
std::string describeLaunch(const Launch &launch) {
  std::string text;
  auto describeMatch = [&](const auto &call) {
    if (call)
      text = describeCall(*call);
  };
  (describeMatch(matchLaunch<Kernels>(launch)), ...);
  return text;
}

} // namespace

int64_t limitCandidates(std::string_view kernel) {
  if (isFusedKernel(kernel))
    return 2;
  const kernels::KernelSpec *spec = kernels::findKernel(kernel);
  return spec && spec->findScalar("algorithm") ? mostAlgorithms : 0;
}

std::string makeKey(const Launch &launch) {
  return launch.kernel + " " +
         describeLaunch<kernels::Matmul, kernels::Fp8Matmul,
                        kernels::MatmulSwiGlu, kernels::MatmulSwiGluGrad,
                        kernels::FlashMask, kernels::FlashMaskGrad>(launch);
}

std::string_view kernelOfKey(std::string_view key) {
  return key.substr(0, key.find(' '));
}

int64_t findWinner(const Winners &winners, const Launch &launch) {
  auto found = winners.find(makeKey(launch));
  if (found == winners.end())
    found = winners.find(launch.kernel);
  return found == winners.end() ? 0 : found->second;
}

void forEachLaunchWithCandidates(
    const Plan &plan, const std::function<void(const Launch &)> &visit) {
  for (const Program &program : plan.programs) {
    for (const Instruction &instruction : program.instructions) {
      const Launch *launch = instruction.action.AsLaunch();
      if (!launch || limitCandidates(launch->kernel) == 0)
        continue;
      visit(*launch);
      if (isFusedKernel(launch->kernel))
        visit(unfuse(*launch, targetOf(plan)).gemm);
    }
    for (const Fusion &fusion : findFusions(program, plan.buffers))
      for (const Fusion::Part &part : fusion.parts)
        visit(part.fused);
  }
}

std::vector<std::string> listUnusedWinners(const Winners &winners,
                                           const Plan &plan) {
  if (winners.empty())
    return {};
  std::set<std::string> used;
  forEachLaunchWithCandidates(plan, [&](const Launch &launch) {
    used.insert({launch.kernel, makeKey(launch)});
  });
  std::vector<std::string> unused;
  std::ranges::set_difference(std::views::keys(winners), used,
                              std::back_inserter(unused));
  return unused;
}

int64_t sizeWorkspace(const Launch &launch, int64_t algorithm, Target target) {
  auto shapeOf = [&](const auto &call) {
    const Shape &q = call->q->shape;
    return AttentionShape{.rows = q[0],
                          .length = q[1],
                          .heads = q[2],
                          .kvHeads = call->k->shape[2],
                          .headSize = q[3],
                          .elementBytes = sizeOf(call->q->dtype),
                          .algorithm = algorithm};
  };
  if (auto call = matchLaunch<kernels::FlashMask>(launch))
    return forwardWorkspace(target, shapeOf(call));
  if (auto call = matchLaunch<kernels::FlashMaskGrad>(launch))
    return backwardWorkspace(target, shapeOf(call));
  return 0;
}

} // namespace sprun
