#include "data/Mixture.h"

#include "support/Error.h"
#include "support/Hash.h"

namespace sprun {

Mixture::Mixture(std::vector<Part> all, const PackingRules &rules,
                 std::optional<uint64_t> seed)
    : WindowSource(rules, seed), parts(std::move(all)) {
  bool isWeighted = false;
  double drawsPerWeight = 0;
  for (const Part &part : parts) {
    isWeighted |= part.weight.has_value();
    drawsPerWeight =
        std::max(drawsPerWeight, static_cast<double>(part.dataset->size()) /
                                     part.weight.value_or(1));
  }
  for (size_t number = 0; number < parts.size(); ++number) {
    const Dataset &dataset = *parts[number].dataset;
    double wanted =
        std::round(drawsPerWeight * parts[number].weight.value_or(1));
    constexpr double maxRepeats = 1e6;
    if (isWeighted && wanted > maxRepeats * static_cast<double>(dataset.size()))
      throw badInput("--data: the weights would repeat dataset {} more than a "
                     "million times in one epoch",
                     number + 1);
    int64_t draws = isWeighted ? static_cast<int64_t>(wanted) : dataset.size();
    starts.push_back(starts.back() + draws);

    DataCounts once;
    for (int64_t index = 0; index < dataset.size(); ++index)
      Packer::count(rules, dataset, index, once);
    int64_t whole = draws / dataset.size();
    for (int64_t repeat = 0; repeat < whole; ++repeat)
      totals += once;
    for (int64_t draw = whole * dataset.size(); draw < draws; ++draw)
      Packer::count(rules, dataset, drawRecord(number, draw, 0), totals);
  }
}

int64_t Mixture::drawRecord(size_t part, int64_t draw, int64_t epoch) const {
  int64_t size = parts[part].dataset->size();
  // The last time through may be cut short, so it takes a random sample.
  bool isLast = draw / size == drawsFrom(part) / size;
  return isLast
             ? order(size, epoch, -1 - static_cast<int64_t>(part))(draw % size)
             : draw % size;
}

/// Records that share a prefix are usually neighbours in their dataset, and a
/// shuffle of single records would scatter them over the epoch's windows.
int64_t Mixture::chooseBlockSize() const {
  constexpr int64_t blocksInWindow = 128, largest = 64;
  if (!rules.buildsTrees() || starts.back() <= rules.windowRecords)
    return 1;
  return std::clamp<int64_t>(rules.windowRecords / blocksInWindow, 1, largest);
}

Window Mixture::read(int64_t epoch, int64_t first) {
  int64_t block = chooseBlockSize(), blocks = starts.back() / block;
  auto drawAt = [&, blockAt = order(blocks, epoch, 0)](int64_t place) {
    // The records after the last whole block come last.
    return place < blocks * block
               ? blockAt(place / block) * block + place % block
               : place;
  };
  Packer packer(rules);
  for (int64_t place = first;
       place < starts.back() && !Packer::isFull(rules, packer.counts());
       ++place) {
    int64_t draw = drawAt(place);
    size_t part = std::ranges::upper_bound(starts, draw) - starts.begin() - 1;
    packer.add(*parts[part].dataset,
               drawRecord(part, draw - starts[part], epoch), place);
  }
  return finish(packer, epoch, first);
}

uint64_t Mixture::hashRecords() const {
  constexpr int64_t sampledTokens = 1 << 24;
  int64_t stride = 1 + totals.tokens / sampledTokens;
  Hasher hasher;
  hasher.add(std::span(starts));
  hasher.add(std::span(&totals.tokens, 1));
  for (const Part &part : parts) {
    for (int64_t index = 0; index < part.dataset->size(); index += stride) {
      Record record = part.dataset->at(index);
      for (std::span<const int32_t> values :
           {record.tokens, record.labels, record.answers, record.mask.bounds,
            record.tokenTypes, record.fields})
        hasher.add(values);
    }
  }
  return hasher.finish();
}

} // namespace sprun
