// The launches that can run in more than one way. `sprun measure` times those
// candidates, and `spcc` puts the winners into a plan. A device file takes them
// from one to the other, under the keys that are made here.

#ifndef SPRUN_PLAN_CANDIDATES_H
#define SPRUN_PLAN_CANDIDATES_H

#include "plan/Plan.h"

#include <map>

namespace sprun {

/// A kernel's `algorithm` is below this.
constexpr int64_t mostAlgorithms = 8;

/// By key, a candidate's number: a value of `algorithm`, or for a fused kernel
/// 1 to use it and 0 for the two launches that it replaces. A key that is only
/// a kernel's name stands for all its launches that have no key of their own.
using Winners = std::map<std::string, int64_t, std::less<>>;

/// What a kernel's winners are below, or 0 if it has no candidates.
int64_t limitCandidates(std::string_view kernel);

/// The key of a launch with candidates, such as
/// "matmul m=4096 n=2048 k=512 NT bf16". Its `algorithm` makes no difference.
std::string makeKey(const Launch &launch);
std::string_view kernelOfKey(std::string_view key);

/// 0 if there is none.
int64_t findWinner(const Winners &winners, const Launch &launch);

/// Calls `visit` with each launch that has an `algorithm`, each fused launch
/// that could replace two others, and the GEMM that each fused launch has
/// replaced. So a plan has the same keys whatever winners it was compiled with.
void forEachLaunchWithCandidates(
    const Plan &plan, const std::function<void(const Launch &)> &visit);

/// The keys that stand for none of those.
std::vector<std::string> listUnusedWinners(const Winners &winners,
                                           const Plan &plan);

/// The words of workspace that an attention needs with that algorithm. It is 0
/// for the other kernels, whose algorithms all need the same.
int64_t sizeWorkspace(const Launch &launch, int64_t algorithm, Target target);

} // namespace sprun

#endif // SPRUN_PLAN_CANDIDATES_H
