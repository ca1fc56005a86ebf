// Choosing experts, and sorting the choices.

#include "backend/Routing.h"
#include "backend/cpu/Kernels.h"

#include <numeric>

namespace sprun::cpu {
namespace {

/// A bit for each of the `kept` best groups.
uint32_t chooseGroups(const float *scores, int32_t groups, int32_t size,
                      int64_t kept) {
  if (kept == groups)
    return ~0U;
  std::array<uint64_t, kernels::maxExpertGroups> merits{};
  for (int32_t group = 0; group < groups; ++group)
    merits[group] =
        meritOf(scoreOfGroup(scores + int64_t{group} * size, size), group);
  std::ranges::partial_sort(merits, merits.begin() + kept, std::greater());
  uint32_t chosen = 0;
  for (int64_t place = 0; place < kept; ++place)
    chosen |= 1U << indexOfMerit(merits[place]);
  return chosen;
}

void topK(const kernels::TopK<Tensor> &call, Team &team) {
  int64_t k = call.choices.shape[1];
  auto groups = static_cast<int32_t>(call.groups.value_or(1));
  auto size = static_cast<int32_t>(call.scores.shape[1] / groups);
  auto choose = [&](int64_t row, uint64_t *best) {
    const float *scores = call.scores.at<float>(row);
    uint32_t open =
        chooseGroups(scores, groups, size, call.topGroups.value_or(1));
    std::fill_n(best, k, 0);
    for (int32_t group = 0; group < groups; ++group) {
      if (!(open >> group & 1))
        continue;
      for (int32_t index = group * size; index < (group + 1) * size; ++index) {
        uint64_t merit = meritOf(scores[index], index);
        if (merit < best[k - 1])
          continue;
        for (int64_t place = 0; place < k; ++place)
          merit = std::min(
              merit, std::exchange(best[place], std::max(best[place], merit)));
      }
    }
    std::transform(best, best + k, call.choices.at<int32_t>(row), indexOfMerit);
  };
  team.forEachPart(call.scores.shape[0],
                   [&](int64_t begin, int64_t end, int part) {
                     for (int64_t row = begin; row < end; ++row)
                       if (call.isToken && *call.isToken.at<int32_t>(row) == 0)
                         std::fill_n(call.choices.at<int32_t>(row), k, -1);
                       else
                         choose(row, team.scratch<uint64_t>(part));
                   });
}

void take(const kernels::Take<Tensor> &call, Team &team) {
  RowRange experts({}, call.values.shape[1]);
  team.forEach(call.choices.shape[0], [&](int64_t row) {
    for (int64_t slot = 0; slot < call.choices.shape[1]; ++slot) {
      int64_t expert = experts.find(*call.choices.at<int32_t>(row, slot));
      *call.taken.at<float>(row, slot) =
          expert < 0 ? 0 : call.values.at<float>(row)[expert];
    }
  });
}

void takeGrad(const kernels::TakeGrad<Tensor> &call, Team &team) {
  RowRange experts({}, call.dvalues.shape[1]);
  team.forEach(call.choices.shape[0], [&](int64_t row) {
    float *to = call.dvalues.at<float>(row);
    std::fill_n(to, experts.count, 0.0F);
    for (int64_t slot = 0; slot < call.choices.shape[1]; ++slot)
      if (int64_t expert = experts.find(*call.choices.at<int32_t>(row, slot));
          expert >= 0)
        to[expert] += *call.gradient.at<float>(row, slot);
  });
}

std::span<const int32_t> listChoices(const Tensor &choices) {
  return {choices.at<int32_t>(),
          static_cast<size_t>(elementCount(choices.shape))};
}

void countByExpert(const Tensor &choices, RowRange experts,
                   std::span<int32_t> counts) {
  std::ranges::fill(counts, 0);
  for (int32_t choice : listChoices(choices))
    if (int64_t expert = experts.find(choice); expert >= 0)
      ++counts[expert];
}

/// One thread: a choice takes a nanosecond, and its GEMMs take microseconds.
void sortByExpert(const kernels::SortByExpert<Tensor> &call, Team &team) {
  std::span next(team.scratch<int32_t>(0), call.offsets.shape[0]);
  RowRange experts(call.range, std::ssize(next) - 1);
  int64_t capacity = call.slots.shape[0];
  countByExpert(call.choices, experts, next);
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  // Only a token that chose an expert twice could overflow the buffer.
  std::ranges::transform(next, call.offsets.at<int32_t>(), [&](int32_t start) {
    return static_cast<int32_t>(std::min<int64_t>(start, capacity));
  });
  auto *slots = call.slots.at<int32_t>(), *places = call.places.at<int32_t>();
  for (int32_t slot = 0; int32_t choice : listChoices(call.choices)) {
    int64_t expert = experts.find(choice);
    bool isKept = expert >= 0 && next[expert] < capacity;
    places[slot] = isKept ? next[expert]++ : -1;
    if (isKept)
      slots[places[slot]] = slot;
    ++slot;
  }
}

void countChoices(const kernels::CountChoices<Tensor> &call, Team &team) {
  std::span counts(team.scratch<int32_t>(0), call.counts.shape[0]);
  countByExpert(call.choices, RowRange({}, std::ssize(counts)), counts);
  for (size_t expert = 0; expert < counts.size(); ++expert)
    call.counts.at<float>()[expert] += static_cast<float>(counts[expert]);
}

Task taskFor(const kernels::TopK<Tensor> &call, Team &team) {
  team.reserve(call.choices.shape[1] * int64_t{sizeof(uint64_t)});
  return makeTask(call, team, topK);
}

Task taskFor(const kernels::Take<Tensor> &call, Team &team) {
  return makeTask(call, team, take);
}

Task taskFor(const kernels::TakeGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, takeGrad);
}

Task taskFor(const kernels::SortByExpert<Tensor> &call, Team &team) {
  team.reserve(call.offsets.shape[0] * sizeOf(DType::I32));
  return makeTask(call, team, sortByExpert);
}

Task taskFor(const kernels::CountChoices<Tensor> &call, Team &team) {
  team.reserve(call.counts.shape[0] * sizeOf(DType::I32));
  return makeTask(call, team, countChoices);
}

} // namespace

Task prepareKernel(const kernels::RoutingKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace sprun::cpu
