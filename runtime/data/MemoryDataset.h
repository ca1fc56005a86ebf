#ifndef SPRUN_DATA_MEMORYDATASET_H
#define SPRUN_DATA_MEMORYDATASET_H

#include "data/Dataset.h"
#include "world/World.h"

namespace sprun {

/// Records from lines of a file or a stream.
class MemoryDataset final : public Dataset {
public:
  explicit MemoryDataset(std::string name) : name(std::move(name)) {}

  void add(std::span<const int32_t> tokens, std::span<const int32_t> labels,
           int64_t line);

  /// Gives every rank the root's records.
  void broadcast(World &world);

  int64_t size() const override { return std::ssize(entries); }
  Record at(int64_t index) const override;
  std::string locate(int64_t index) const override;

private:
  /// A record's labels follow its tokens.
  struct Entry {
    int64_t start, tokens, labels, targets, line;
  };

  std::string name;
  std::vector<int32_t> values;
  std::vector<Entry> entries;
};

} // namespace sprun

#endif // SPRUN_DATA_MEMORYDATASET_H
