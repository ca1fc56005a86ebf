// Cross-entropy on one rank's columns of a tile of logits. A rank's statistics
// for a target are its log-sum-exp, and the label's logit if it has that column
// or else 0.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Loss.cpp"
#include <hwy/foreach_target.h>

#include "backend/Predictions.h"
#include "backend/cpu/Softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
float findLargest(const T *logits, int64_t count) {
  Vec largest = splat(-infinity);
  for (Lanes at : over(count))
    largest = hn::Max(largest, hidePadding(load(logits, at), at));
  return hn::ReduceMax(f32s, largest);
}

/// `count` if no logit has the value.
template <typename T>
int64_t findFirst(const T *logits, int64_t count, float value) {
  for (Lanes at : over(count))
    if (intptr_t lane =
            hn::FindFirstTrue(f32s, load(logits, at) == splat(value));
        lane >= 0)
      return at.start + lane;
  return count;
}

template <typename T>
float logSumExp(const T *logits, int64_t count, float largest, SoftCap cap) {
  Vec sum = splat(0);
  float shift = cap(largest);
  for (Lanes at : over(count))
    sum += exp(hidePadding(cap(load(logits, at)), at) - splat(shift));
  return shift + std::log(sumOf(sum));
}

struct Spread {
  float logSumExp, entropy;
};

/// For the capped logits times `scale`.
template <typename T>
Spread measureSpread(const T *logits, int64_t count, float largest, SoftCap cap,
                     float scale) {
  if (count == 0)
    return {-infinity, 0};
  Vec sums = splat(0), moments = splat(0);
  Vec shift = splat(cap(largest));
  for (Lanes at : over(count)) {
    Vec gap = (cap(load(logits, at)) - shift) * splat(scale);
    Vec power = exp(hidePadding(gap, at));
    sums += power;
    moments += hn::IfThenZeroElse(power == splat(0), power * gap);
  }
  float sum = sumOf(sums);
  return {cap(largest) * scale + std::log(sum),
          std::log(sum) - sumOf(moments) / sum};
}

template <typename T>
void softmaxStatistics(const kernels::SoftmaxStatistics<Tensor> &call,
                       Team &team) {
  const Tensor &logits = call.logits, &statistics = call.statistics;
  const int32_t *labels = call.labels.at<int32_t>();
  RowRange range(call.range, logits.shape[1]);
  SoftCap cap(call.softCap);
  TargetRows rows(call.positions, call.temperatures, call.temperatures);
  team.forEach(logits.shape[0], [&](int64_t row) {
    const T *values = logits.at<T>(row);
    int64_t column = range.find(labels[row]);
    float *result = statistics.at<float>(row);
    float largest = findLargest(values, range.count);
    float scale = rows.scale(row);
    if (scale == 1 && !call.entropies) {
      result[0] = logSumExp(values, range.count, largest, cap);
    } else {
      Spread spread = measureSpread(values, range.count, largest, cap, scale);
      result[0] = spread.logSumExp;
      if (call.entropies)
        call.entropies.at<float>()[row] = spread.entropy;
    }
    result[1] =
        column < 0 ? 0 : cap(static_cast<float>(values[column])) * scale;
    if (!call.best)
      return;
    call.best.at<float>(row)[0] = cap(largest) * scale;
    call.best.at<float>(row)[1] = static_cast<float>(
        range.first + findFirst(values, range.count, largest));
  });
}

/// The row's weight, times its factor if there are any.
template <typename Call>
float weighRow(const Call &call, int64_t row) {
  return call.weights.template at<float>()[row] *
         (call.factors ? call.factors.template at<float>()[row] : 1);
}

void crossEntropy(const kernels::CrossEntropy<Tensor> &call, Team &) {
  const Tensor &statistics = call.statistics;
  const Tensor &slots = call.slots, &slotLosses = call.slotLosses;
  const float *weights = call.weights.at<float>();
  double total = 0;
  for (int64_t row = 0; row < statistics.shape[1]; ++row) {
    if (weights[row] == 0)
      continue;
    auto [logSumExp, labelLogit] = combineRanks(statistics, row);
    float loss = logSumExp - labelLogit;
    total += static_cast<double>(weighRow(call, row)) * loss;
    if (int64_t slot = slots ? slots.at<int32_t>()[row] : -1;
        slot >= 0 && slot < slotLosses.shape[0])
      slotLosses.at<float>()[slot] += loss;
  }
  *call.loss.at<float>() += static_cast<float>(total);
}

template <typename T>
void crossEntropyGrad(const kernels::CrossEntropyGrad<Tensor> &call,
                      Team &team) {
  const Tensor &logits = call.logits, &statistics = call.statistics;
  const int32_t *labels = call.labels.at<int32_t>();
  RowRange range(call.range, logits.shape[1]);
  SoftCap cap(call.softCap);
  team.forEach(logits.shape[0], [&](int64_t row) HWY_ATTR {
    T *values = logits.at<T>(row);
    auto [logSumExp, labelLogit] = combineRanks(statistics, row);
    float rowWeight = weighRow(call, row);
    Vec shift = splat(logSumExp), weight = splat(rowWeight);
    for (Lanes at : over(range.count)) {
      Vec capped = cap(load(values, at));
      store(
          cap.differentiate(capped, expOfNegative<T>(capped - shift) * weight),
          values, at);
    }
    std::fill(values + range.count, values + logits.shape[1], T(0));
    if (int64_t column = range.find(labels[row]); column >= 0)
      values[column] = T(cap.differentiate(
          labelLogit, std::expm1(labelLogit - logSumExp) * rowWeight));
  });
}

void countCorrect(const kernels::CountCorrect<Tensor> &call, Team &) {
  Predictions predictions(call);
  double total = 0;
  for (int64_t row = 0; row < predictions.rows; ++row)
    total += predictions.weighIfCorrect(row);
  *call.accuracy.at<float>() += static_cast<float>(total);
}

Task taskFor(const kernels::CountCorrect<Tensor> &call, Team &team) {
  return makeTask(call, team, countCorrect);
}

Task taskFor(const kernels::SoftmaxStatistics<Tensor> &call, Team &team) {
  return makeTask(call, team, softmaxStatistics<float>,
                  softmaxStatistics<BFloat16>);
}

Task taskFor(const kernels::CrossEntropy<Tensor> &call, Team &team) {
  return makeTask(call, team, crossEntropy);
}

Task taskFor(const kernels::CrossEntropyGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, crossEntropyGrad<float>,
                  crossEntropyGrad<BFloat16>);
}

Task taskForLoss(const kernels::LossKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForLoss);
Task prepareKernel(const kernels::LossKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForLoss)(call, team);
}
} // namespace sprun::cpu
#endif
