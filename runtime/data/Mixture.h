#ifndef SPRUN_DATA_MIXTURE_H
#define SPRUN_DATA_MIXTURE_H

#include "data/WindowSource.h"

namespace sprun {

/// Datasets whose records can be reached in any order, shuffled as a whole.
class Mixture final : public WindowSource {
public:
  struct Part {
    std::shared_ptr<const Dataset> dataset;
    std::optional<double> weight;
  };

  /// With no weights, an epoch has each record once. With any, the datasets'
  /// records are in proportion to them, and an epoch is just long enough to
  /// have each at least once.
  Mixture(std::vector<Part> parts, const PackingRules &rules,
          std::optional<uint64_t> seed);

  Window read(int64_t epoch, int64_t first) override;
  std::optional<DataCounts> counts() const override { return totals; }

  /// How many records an epoch takes from a part.
  int64_t drawsFrom(size_t part) const {
    return starts[part + 1] - starts[part];
  }

  /// Of all the records, or of an even sample where they are many.
  uint64_t hashRecords() const;

private:
  /// How many consecutive records the shuffle moves together.
  int64_t chooseBlockSize() const;
  /// The record that a part gives at one of its draws.
  int64_t drawRecord(size_t part, int64_t draw, int64_t epoch) const;

  std::vector<Part> parts;
  /// Where each part's draws start, with the epoch's length at the end.
  std::vector<int64_t> starts = {0};
  DataCounts totals;
};

} // namespace sprun

#endif // SPRUN_DATA_MIXTURE_H
