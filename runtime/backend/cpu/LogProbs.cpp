// Log-probabilities from one rank's columns of a tile of logits.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/LogProbs.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Softmax-inl.h"

#include <array>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

/// A rank's share of the probability weights its own entropy, and the choice
/// among the ranks adds its entropy to that.
float combineEntropies(const kernels::LogProbs<Tensor> &call, int64_t row,
                       float logSumExp) {
  float entropy = 0;
  for (int64_t rank = 0; rank < call.statistics.shape[0]; ++rank) {
    float logShare = call.statistics.at<float>(rank, row)[0] - logSumExp;
    if (float share = std::exp(logShare); share != 0)
      entropy += share * (call.entropies.at<float>(rank)[row] - logShare);
  }
  return entropy;
}

void storeLogProbs(const kernels::LogProbs<Tensor> &call, Team &) {
  TargetRows rows(call.positions, call.logProbs);
  for (int64_t row = 0; row < call.positions.shape[0]; ++row) {
    int64_t token = rows.find(row);
    if (token < 0)
      continue;
    auto [logSumExp, labelLogit] = combineRanks(call.statistics, row);
    call.logProbs.at<float>()[token] = labelLogit - logSumExp;
    if (call.entropy)
      call.entropy.at<float>()[token] = combineEntropies(call, row, logSumExp);
  }
}

template <typename T>
void pickLogProbs(const kernels::PickLogProbs<Tensor> &call, Team &team) {
  TargetRows rows(call.positions, call.ids, call.temperatures);
  RowRange range(call.range, call.logits.shape[1]);
  SoftCap cap(call.softCap);
  team.forEach(call.logits.shape[0], [&](int64_t row) {
    const T *logits = call.logits.at<T>(row);
    float logSumExp = combineRanks(call.statistics, row).logSumExp;
    int64_t token = rows.find(row);
    for (int64_t entry = 0; entry < call.ids.shape[1]; ++entry) {
      int64_t column =
          token < 0 ? -1 : range.find(call.ids.at<int32_t>(token)[entry]);
      call.picked.at<float>(row)[entry] =
          column < 0
              ? 0
              : cap(static_cast<float>(logits[column])) * rows.scale(row) -
                    logSumExp;
    }
  });
}

struct Candidate {
  float logit;
  int64_t column;
};

/// Fills `best` with the greatest logits, in falling order, and returns how
/// many it found. Few vectors of a row beat the least of those so far.
template <typename T>
size_t selectGreatest(const T *logits, int64_t count,
                      std::span<Candidate> best) {
  size_t found = 0;
  float least = -infinity;
  for (Lanes at : over(count)) {
    if (hn::AllFalse(f32s, load(logits, at) > splat(least)))
      continue;
    for (size_t lane = 0; lane < at.count(); ++lane) {
      int64_t column = at.start + static_cast<int64_t>(lane);
      auto logit = static_cast<float>(logits[column]);
      if (!(logit > least))
        continue;
      found = std::min(found + 1, best.size());
      size_t place = found - 1;
      for (; place > 0 && best[place - 1].logit < logit; --place)
        best[place] = best[place - 1];
      best[place] = {logit, column};
      if (found == best.size())
        least = best.back().logit;
    }
  }
  return found;
}

template <typename T>
void likeliestTokens(const kernels::LikeliestTokens<Tensor> &call, Team &team) {
  auto count = static_cast<size_t>(std::clamp<int64_t>(
      *call.count.at<int32_t>(), 0, call.likeliest.shape[2]));
  if (count == 0)
    return;
  TargetRows rows(call.positions, call.likeliest, call.temperatures);
  RowRange range(call.range, call.logits.shape[1]);
  SoftCap cap(call.softCap);
  team.forEach(call.logits.shape[0], [&](int64_t row) {
    int64_t token = rows.find(row);
    if (token < 0)
      return;
    std::array<Candidate, maxFieldWidth> best;
    size_t found = selectGreatest(call.logits.at<T>(row), range.count,
                                  std::span(best).first(count));
    float logSumExp = combineRanks(call.statistics, row).logSumExp;
    float *logProbs = call.likeliest.at<float>(token, 0);
    float *ids = call.likeliest.at<float>(token, 1);
    for (size_t place = 0; place < found; ++place) {
      logProbs[place] = cap(best[place].logit) * rows.scale(row) - logSumExp;
      ids[place] = static_cast<float>(range.first + best[place].column);
    }
    std::fill(logProbs + found, logProbs + count, 0.0F);
    std::fill(ids + found, ids + count, -1.0F);
  });
}

/// With p a token's probability, the gradient of its scaled logit is its own
/// entries' sum, less p × (all entries' sum + entropyGrad × (log p + entropy)).
template <typename T>
void logProbsGrad(const kernels::LogProbsGrad<Tensor> &call, Team &team) {
  LogProbGrads grads(call);
  RowRange range(call.range, call.logits.shape[1]);
  SoftCap cap(call.softCap);
  team.forEach(call.logits.shape[0], [&](int64_t row) HWY_ATTR {
    T *logits = call.logits.at<T>(row), *end = logits + call.logits.shape[1];
    if (grads.rows.find(row) < 0)
      return std::fill(logits, end, T(0));
    float logSumExp = combineRanks(call.statistics, row).logSumExp;
    float scale = grads.rows.scale(row), slope = grads.entropyGrad(row);
    float base = grads.total(row) + slope * grads.entropy(row);

    // The entries' two terms nearly cancel, so they are summed before rounding.
    std::array<std::pair<int64_t, float>, LogProbGrads::maxEntries> own;
    size_t count = 0;
    for (int64_t entry = 0; entry < grads.entries(); ++entry) {
      int64_t column = range.find(grads.id(row, entry));
      if (column < 0 || !grads.isFirst(row, entry))
        continue;
      float capped = cap(static_cast<float>(logits[column]));
      float logProb = capped * scale - logSumExp;
      float sum = grads.sumFrom(row, entry);
      float gradient = -sum * std::expm1(logProb) -
                       std::exp(logProb) * (base - sum + slope * logProb);
      own[count++] = {column, cap.differentiate(capped, gradient * scale)};
    }
    for (Lanes at : over(range.count)) {
      Vec capped = cap(load(logits, at));
      Vec logProbs =
          hn::Min(capped * splat(scale) - splat(logSumExp), splat(0));
      Vec factor =
          hn::MulAdd(logProbs, splat(-slope * scale), splat(-base * scale));
      store(cap.differentiate(capped, expOfNegative<T>(logProbs) * factor),
            logits, at);
    }
    std::fill(logits + range.count, end, T(0));
    for (auto [column, gradient] : std::span(own).first(count))
      logits[column] = T(gradient);
  });
}

void weightedSum(const kernels::WeightedSum<Tensor> &call, Team &) {
  TargetRows rows(call.positions, call.values);
  double total = 0;
  for (int64_t row = 0; row < call.positions.shape[0]; ++row)
    if (int64_t token = rows.find(row); token >= 0)
      total += static_cast<double>(call.weights.at<float>()[row]) *
               call.values.at<float>()[token];
  *call.sum.at<float>() += static_cast<float>(total);
}

Task taskFor(const kernels::LogProbs<Tensor> &call, Team &team) {
  return makeTask(call, team, storeLogProbs);
}

Task taskFor(const kernels::PickLogProbs<Tensor> &call, Team &team) {
  return makeTask(call, team, pickLogProbs<float>, pickLogProbs<BFloat16>);
}

Task taskFor(const kernels::LikeliestTokens<Tensor> &call, Team &team) {
  return makeTask(call, team, likeliestTokens<float>,
                  likeliestTokens<BFloat16>);
}

Task taskFor(const kernels::LogProbsGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, logProbsGrad<float>, logProbsGrad<BFloat16>);
}

Task taskFor(const kernels::WeightedSum<Tensor> &call, Team &team) {
  return makeTask(call, team, weightedSum);
}

Task taskForLogProbs(const kernels::LogProbsKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForLogProbs);
Task prepareKernel(const kernels::LogProbsKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForLogProbs)(call, team);
}
} // namespace sprun::cpu
#endif
