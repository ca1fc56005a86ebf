// The gradient norm, and AdamW as PyTorch's.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Optimizer.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Simd-inl.h"
#include "plan/TrainingContract.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

void sumSquares(const kernels::SumSquares<Tensor> &call, Team &team) {
  // Short sums in f32 and their total in f64: a long f32 sum would drift.
  constexpr int64_t run = 64 * laneCount;
  const Tensor &x = call.x;
  team.forEachPart(x.shape[0],
                   [&](int64_t begin, int64_t end, int part) HWY_ATTR {
                     double sum = 0;
                     for (int64_t start = begin; start < end; start += run) {
                       const float *values = x.at<float>() + start;
                       sum += dot(values, values, std::min(run, end - start));
                     }
                     *team.scratch<double>(part) = sum;
                   });
  double total = 0;
  for (int part = 0; part < team.size(); ++part)
    total += *team.scratch<double>(part);
  *call.sum.at<float>() += static_cast<float>(total);
}

void squareRoot(const kernels::Sqrt<Tensor> &call, Team &) {
  *call.y.at<float>() = std::sqrt(*call.x.at<float>());
}

/// For the elements of `call.master` alone.
template <typename T>
void adamW(const kernels::AdamW<Tensor> &call, Team &team) {
  OptimizerSettings settings = *call.settings.at<OptimizerSettings>();
  float norm = *call.norm.at<float>();
  if (!std::isfinite(norm) ||
      (call.loss && !std::isfinite(*call.loss.at<float>())))
    return;
  float clipping =
      settings.clip > 0 ? std::min(1.0F, settings.clip / (norm + 1e-6F)) : 1;
  float decay = call.decay ? settings.learningRate * settings.weightDecay : 0;
  const Tensor &gradient = call.gradient;
  float *master = call.master.at<float>();
  float *first = call.first.at<float>(), *second = call.second.at<float>();
  T *rounded = call.rounded.at<T>();

  team.forEachPart(call.master.shape[0], [&](int64_t begin, int64_t end,
                                             int) HWY_ATTR {
    const float *grads = gradient.at<float>();
    Vec clip = splat(clipping), kept = splat(1 - decay);
    Vec firstRate = splat(settings.firstRate);
    Vec secondRate = splat(settings.secondRate);
    Vec stepSize = splat(settings.learningRate / settings.firstCorrection);
    Vec unbias = splat(1 / std::sqrt(settings.secondCorrection));
    Vec epsilon = splat(settings.epsilon);
    for (Lanes at : Lanes{begin, end}) {
      Vec g = load(grads, at) * clip, m = load(first, at), v = load(second, at);
      m = hn::MulAdd(g - m, firstRate, m);
      v = hn::MulAdd(hn::MulSub(g, g, v), secondRate, v);
      Vec update = m / hn::MulAdd(hn::Sqrt(v), unbias, epsilon);
      Vec weight = hn::NegMulAdd(update, stepSize, load(master, at) * kept);
      store(m, first, at);
      store(v, second, at);
      store(weight, master, at);
      if (rounded)
        store(weight, rounded, at);
    }
  });
}

Task taskFor(const kernels::SumSquares<Tensor> &call, Team &team) {
  team.reserve(sizeof(double));
  return makeTask(call, team, sumSquares);
}

Task taskFor(const kernels::Sqrt<Tensor> &call, Team &team) {
  return makeTask(call, team, squareRoot);
}

Task taskFor(const kernels::AdamW<Tensor> &call, Team &team) {
  Task matrices = makeTask(call, team, adamW<float>, adamW<BFloat16>);
  if (!call.vectors)
    return matrices;
  auto rest = [&](const Tensor &all) {
    return all.slice(0, call.master.shape[0], call.vectors.shape[0]);
  };
  return [matrices, vectors = taskFor(
                        kernels::AdamW<Tensor>{.gradient = rest(call.gradient),
                                               .norm = call.norm,
                                               .loss = call.loss,
                                               .settings = call.settings,
                                               .master = call.vectors,
                                               .first = rest(call.first),
                                               .second = rest(call.second)},
                        team)] {
    matrices();
    vectors();
  };
}

Task taskForOptimizer(const kernels::OptimizerKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForOptimizer);
Task prepareKernel(const kernels::OptimizerKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForOptimizer)(call, team);
}
} // namespace sprun::cpu
#endif
