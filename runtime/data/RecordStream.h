#ifndef SPRUN_DATA_RECORDSTREAM_H
#define SPRUN_DATA_RECORDSTREAM_H

#include "data/JsonLines.h"
#include "data/WindowSource.h"

namespace sprun {

/// JSON Lines that are read once through, in the memory of a window or two. The
/// root reads each window and sends it to the other ranks, so all ranks make
/// every call together. A window is also the shuffle buffer.
class RecordStream final : public WindowSource {
public:
  RecordStream(std::string path, RecordRules recordRules,
               const PackingRules &rules, std::optional<uint64_t> seed,
               World &world);

  /// All the records, if they fit in one window; else null.
  std::shared_ptr<const Dataset> takeIfShort() const;

  /// Reaches any place but the next by reading from the start.
  Window read(int64_t epoch, int64_t first) override;
  std::optional<DataCounts> counts() const override { return std::nullopt; }
  bool canRepeat() const override { return !isPipe; }

  /// Null but on the root.
  const JsonLinesReader *reader() const { return lines.get(); }

private:
  void readNextWindow();

  std::string path;
  RecordRules recordRules;
  World &world;
  bool isPipe;
  std::unique_ptr<JsonLinesReader> lines;
  /// The latest window, and the number of its first record.
  std::shared_ptr<MemoryDataset> held;
  int64_t heldFirst = 0;
  bool hasEnded = false;
};

} // namespace sprun

#endif // SPRUN_DATA_RECORDSTREAM_H
