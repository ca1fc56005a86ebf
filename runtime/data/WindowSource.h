// An epoch is a series of windows, each packed on its own. They depend on the
// data, the seed and the packing rules alone, so every rank of every mesh finds
// the same rows.

#ifndef SPRUN_DATA_WINDOWSOURCE_H
#define SPRUN_DATA_WINDOWSOURCE_H

#include "data/Packer.h"
#include "support/Permutation.h"

#include <memory>
#include <optional>

namespace sprun {

struct Window {
  /// Empty once the epoch is over.
  std::vector<Row> rows;
  /// Of this window's records. The next starts that many further on.
  DataCounts counts;
  /// What the rows point into, where the source does not keep it.
  std::shared_ptr<const Dataset> owner;
};

class WindowSource {
public:
  /// Without a seed, records keep their order.
  WindowSource(PackingRules rules, std::optional<uint64_t> seed)
      : rules(std::move(rules)), seed(seed) {}
  virtual ~WindowSource() = default;

  /// The window that starts at the epoch's record `first`.
  virtual Window read(int64_t epoch, int64_t first) = 0;

  /// Of one epoch; nothing for a stream, whose end is not known.
  virtual std::optional<DataCounts> counts() const = 0;
  /// False for a pipe, which has one epoch.
  virtual bool canRepeat() const { return true; }

  const PackingRules rules;

protected:
  /// Where in the data an epoch's places are.
  auto order(int64_t size, int64_t epoch, int64_t salt) const {
    return [shuffles = seed.has_value(),
            permutation = Permutation(
                size, Random(seed.value_or(0)).fork(epoch).fork(salt))](
               int64_t place) { return shuffles ? permutation[place] : place; };
  }

  /// Packing sorts by length, so the rows are shuffled again.
  Window finish(Packer &packer, int64_t epoch, int64_t first) const {
    Window window{packer.pack(), packer.counts()};
    Random ofEpoch = Random(seed.value_or(0)).fork(~epoch);
    for (Row &row : window.rows)
      for (Sequence &sequence : row)
        sequence.seed = ofEpoch.bits(sequence.record);
    if (seed)
      Random(~*seed).fork(epoch).fork(first).shuffle(std::span(window.rows));
    return window;
  }

private:
  std::optional<uint64_t> seed;
};

} // namespace sprun

#endif // SPRUN_DATA_WINDOWSOURCE_H
