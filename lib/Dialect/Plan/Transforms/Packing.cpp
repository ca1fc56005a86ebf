// Saved activations live long and nest, so they are stacked, the longest first.
// Every other buffer meets few others, and takes the lowest gap above that
// stack, the largest and longest first. One that ends up too high is then given
// an earlier turn, and those are placed again.

#include "Packing.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <cmath>
#include <map>

namespace spcc::plan {
namespace {

/// The height of what is stacked at each time.
class Skyline {
public:
  int64_t heightOver(const Span &span) const {
    int64_t height = 0;
    for (auto step = std::prev(steps.upper_bound(span.birth));
         step != steps.end() && step->first <= span.death; ++step)
      height = std::max(height, step->second);
    return height;
  }

  int64_t stack(const Span &span) {
    int64_t offset = heightOver(span);
    int64_t after = std::prev(steps.upper_bound(span.death + 1))->second;
    steps.erase(steps.lower_bound(span.birth), steps.upper_bound(span.death));
    steps[span.birth] = offset + span.bytes;
    steps.emplace(span.death + 1, after);
    return offset;
  }

private:
  std::map<int64_t, int64_t> steps = {{-1, 0}};
};

struct Layout {
  std::vector<int64_t> offsets;
  int64_t end = INT64_MAX;
};

class Packer {
public:
  /// A span that lasts more than `longest` is stacked.
  Packer(llvm::ArrayRef<Span> spans, int64_t longest)
      : spans(spans), offsets(spans.size()), floors(spans.size()),
        priorities(spans.size()) {
    std::vector<size_t> stacked;
    for (size_t index : llvm::seq(spans.size())) {
      (lengthOf(index) > longest ? stacked : fitted).push_back(index);
      priorities[index] = static_cast<double>(spans[index].bytes) *
                          std::log(2 + lengthOf(index));
    }
    llvm::stable_sort(
        stacked, [&](size_t a, size_t b) { return lengthOf(a) > lengthOf(b); });
    Skyline skyline;
    for (size_t index : stacked)
      offsets[index] = skyline.stack(spans[index]);
    for (size_t index : fitted)
      floors[index] = skyline.heightOver(spans[index]);
  }

  /// Returns the end of the highest span.
  int64_t placeAll() {
    llvm::stable_sort(fitted, [&](size_t a, size_t b) {
      return priorities[a] > priorities[b];
    });
    periods.assign(2 * spans.size() / periodLength + 1, {});
    for (size_t index : fitted)
      place(index);
    int64_t end = 0;
    for (size_t index : llvm::seq(spans.size()))
      end = std::max(end, offsets[index] + spans[index].bytes);
    return end;
  }

  void promoteAbove(int64_t height) {
    for (size_t index : fitted)
      if (offsets[index] + spans[index].bytes > height)
        priorities[index] *= 1.5;
  }

  llvm::ArrayRef<Span> spans;
  std::vector<int64_t> offsets;

private:
  static constexpr int64_t periodLength = 32;

  int64_t lengthOf(size_t index) const {
    return spans[index].death - spans[index].birth;
  }

  void place(size_t index) {
    const Span &span = spans[index];
    taken.clear();
    for (int64_t period = span.birth / periodLength;
         period <= span.death / periodLength; ++period) {
      for (size_t other : periods[period])
        if (spans[other].birth < span.death &&
            span.birth < spans[other].death &&
            std::max(spans[other].birth, span.birth) / periodLength == period)
          taken.emplace_back(offsets[other],
                             offsets[other] + spans[other].bytes);
      periods[period].push_back(index);
    }
    llvm::sort(taken);
    int64_t offset = floors[index];
    for (auto [start, end] : taken) {
      if (offset + span.bytes <= start)
        break;
      offset = std::max(offset, end);
    }
    offsets[index] = offset;
  }

  std::vector<int64_t> floors;
  std::vector<double> priorities;
  std::vector<size_t> fitted;
  /// The placed spans that are live in each period.
  std::vector<std::vector<size_t>> periods;
  std::vector<std::pair<int64_t, int64_t>> taken;
};

int64_t findPeak(llvm::ArrayRef<Span> spans) {
  std::vector<int64_t> changes(2 * spans.size());
  for (const Span &span : spans) {
    changes[span.birth] = span.bytes;
    changes[span.death] = -span.bytes;
  }
  int64_t live = 0, peak = 0;
  for (int64_t change : changes)
    peak = std::max(peak, live += change);
  return peak;
}

} // namespace

std::vector<int64_t> packSpans(llvm::ArrayRef<Span> spans) {
  constexpr int rounds = 8;
  int64_t peak = findPeak(spans), goal = peak + peak / 100;
  Layout best;
  for (int64_t longest : {128, 1024, 8192}) {
    Packer packer(spans, longest);
    for (int round = 0; round < rounds; ++round) {
      int64_t end = packer.placeAll();
      if (end < best.end)
        best = {packer.offsets, end};
      if (best.end <= goal)
        return best.offsets;
      // The stack is at fault, and no order of the others will mend that.
      if (end > peak + peak / 2)
        break;
      packer.promoteAbove(goal);
    }
    if (longest > 2 * std::ssize(spans))
      break;
  }
  return best.offsets;
}

} // namespace spcc::plan
