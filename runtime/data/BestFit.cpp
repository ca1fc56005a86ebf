#include "data/BestFit.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace sprun {

std::vector<std::vector<size_t>> packByBestFit(std::span<const int64_t> sizes,
                                               int64_t capacity) {
  std::vector<size_t> bySize(sizes.size());
  std::iota(bySize.begin(), bySize.end(), 0);
  std::ranges::stable_sort(bySize, std::greater(),
                           [&](size_t item) { return sizes[item]; });
  std::vector<std::vector<size_t>> bins;
  std::set<std::pair<int64_t, size_t>> roomAndBin;
  for (size_t item : bySize) {
    auto fit = roomAndBin.lower_bound({sizes[item], 0});
    if (fit == roomAndBin.end()) {
      fit = roomAndBin.emplace(capacity, bins.size()).first;
      bins.emplace_back();
    }
    auto node = roomAndBin.extract(fit);
    auto &[room, bin] = node.value();
    bins[bin].push_back(item);
    room -= sizes[item];
    roomAndBin.insert(std::move(node));
  }
  return bins;
}

} // namespace sprun
