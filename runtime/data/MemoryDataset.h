#ifndef SPRUN_DATA_MEMORYDATASET_H
#define SPRUN_DATA_MEMORYDATASET_H

#include "data/Dataset.h"
#include "world/World.h"

#include <array>

namespace sprun {

/// Records from lines of a file or a stream.
class MemoryDataset final : public Dataset {
public:
  explicit MemoryDataset(std::string name) : name(std::move(name)) {}

  /// Copies the record, and counts its targets.
  void add(const Record &record, int64_t line);
  /// Keeps the text of the latest record. Call it for every record or for none.
  void keepLine(std::string_view text) { lines.emplace_back(text); }
  /// Gives every rank the root's records, but not their lines.
  void broadcast(World &world);

  int64_t size() const override { return std::ssize(entries); }
  Record at(int64_t index) const override;
  std::string locate(int64_t index) const override;
  std::string_view lineOf(int64_t index) const override {
    return lines.empty() ? std::string_view() : lines[index];
  }

private:
  /// A record's lists follow each other in `values`.
  struct Entry {
    int64_t start, line;
    /// The size of each of its lists.
    std::array<int32_t, 7> sizes;
    int32_t targets, maskWidth, isCausal;
  };

  std::string name;
  std::vector<int32_t> values;
  std::vector<Entry> entries;
  std::vector<std::string> lines;
};

} // namespace sprun

#endif // SPRUN_DATA_MEMORYDATASET_H
