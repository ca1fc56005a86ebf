#include "engine/Tuner.h"

#include "support/Json.h"

#include <ranges>

namespace sprun {
namespace {

constexpr std::string_view tuning = "the timing of candidates";

/// The candidates take turns, so that a drift of the clock slows all alike.
constexpr size_t tuningRounds = 7;
/// A turn is as many calls as last this long, within a limit.
constexpr double turnSeconds = 3e-3, mostCallsInTurn = 50;

std::vector<int64_t> listDifferences(const Launch &launch) {
  std::vector<int64_t> facts;
  for (const auto *arguments : {&launch.reads, &launch.writes})
    for (const Argument &argument : *arguments) {
      const View &view = *argument.view;
      int64_t address = view.offset | Specimen::alignment;
      facts.push_back(argument.name == "mask"    ? view.offset
                      : view.dtype == DType::I32 ? 0
                                                 : address & -address);
      facts.insert(facts.end(), view.strides.begin(), view.strides.end());
    }
  return facts;
}

void keepIntegerInputs(Specimen &specimen, const Plan &plan,
                       Executor &executor) {
  for (const Argument &argument : specimen.launch.reads) {
    const View &view = *argument.view;
    if (view.dtype != DType::I32 || !plan.buffers[view.buffer].lasts())
      continue;
    std::vector<float> words(elementCount(view.shape));
    executor.read(view, words);
    std::span bytes = std::as_bytes(std::span(words));
    specimen.contents[argument.name].assign(bytes.begin(), bytes.end());
  }
}

/// It keeps the candidates that every rank has timed.
RoundTimes sumOverRanks(const RoundTimes &own, World &world) {
  RoundTimes sums(own.size(), std::vector<double>(tuningRounds));
  for (const std::string &text : world.allGather(Json(own).dump(), tuning)) {
    auto times = Json::parse(text).get<RoundTimes>();
    sums.resize(std::min(sums.size(), times.size()));
    for (size_t index = 0; index < sums.size(); ++index)
      std::ranges::transform(sums[index], times[index], sums[index].begin(),
                             std::plus());
  }
  return sums;
}

double findMedian(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

} // namespace

int64_t chooseWinner(const RoundTimes &times) {
  constexpr double margin = 0.02;
  int64_t winner = 0;
  for (int64_t index = 1; index < std::ssize(times); ++index) {
    int misses = 0;
    for (size_t round = 0; round < times[index].size(); ++round)
      misses += times[index][round] >= (1 - margin) * times[0][round];
    if (misses <= 1 && findMedian(times[index]) < findMedian(times[winner]))
      winner = index;
  }
  return winner;
}

Tuner::Tuner(const Plan &plan, Executor &executor) {
  forEachLaunchWithCandidates(plan, [&](const Launch &launch) {
    Variants &variants = byKey[makeKey(launch)];
    std::vector<int64_t> facts = listDifferences(launch);
    auto found = variants.find(facts);
    if (found == variants.end()) {
      Specimen specimen(launch, targetOf(plan));
      keepIntegerInputs(specimen, plan, executor);
      mostBytes = std::max(mostBytes, specimen.bytes);
      found = variants.emplace(facts, Variant{std::move(specimen)}).first;
    }
    ++found->second.launches;
  });
}

RoundTimes Tuner::timeCandidates(const Variants &variants,
                                 const Winners &earlier, Workbench &bench) {
  int64_t count = 0;
  for (const Variant &variant : std::views::values(variants))
    count = std::max(count, bench.countCandidates(variant.specimen));
  if (count < 2)
    return {};
  RoundTimes times(count, std::vector<double>(tuningRounds));
  for (const auto &[specimen, launches] : std::views::values(variants)) {
    std::vector<Task> tasks = bench.prepareCandidates(
        specimen, count,
        specimen.unfused ? findWinner(earlier, specimen.unfused->gemm) : 0);
    // A first call may load code or touch new pages.
    for (const Task &task : tasks)
      task();
    auto calls = static_cast<int64_t>(std::clamp(
        turnSeconds / bench.time(tasks.front(), 1), 1.0, mostCallsInTurn));
    for (size_t round = 0; round < tuningRounds; ++round)
      for (size_t turn = 0; turn < tasks.size(); ++turn) {
        size_t index = (round + turn) % tasks.size();
        times[index][round] +=
            static_cast<double>(launches) * bench.time(tasks[index], calls);
      }
  }
  return times;
}

Winners Tuner::findWinners(const BackendOptions &options,
                           const Notify &warn) const {
  World &world = options.world;
  std::optional<Workbench> bench;
  togetherPromptly(world, tuning, [&] {
    bench.emplace(options, std::max<int64_t>(mostBytes, 1));
  });
  Winners winners;
  // A fused kernel must beat its GEMM's winner, whose key sorts before its own.
  for (const auto &[key, variants] : byKey) {
    bool fits = std::ranges::all_of(variants, [&](const auto &entry) {
      return bench->holds(entry.second.specimen);
    });
    if (anyRank(world, !fits, tuning)) {
      warn(fmt::format("the device has too little memory to time the "
                       "candidates of '{}', so it has no winner",
                       key));
      continue;
    }
    RoundTimes times;
    togetherPromptly(world, tuning, [&] {
      times = timeCandidates(variants, winners, *bench);
    });
    if (times = sumOverRanks(times, world); !times.empty())
      winners[key] = chooseWinner(times);
  }
  return winners;
}

} // namespace sprun
