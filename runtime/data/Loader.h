// Takes global batches from a source's windows.

#ifndef SPRUN_DATA_LOADER_H
#define SPRUN_DATA_LOADER_H

#include "data/WindowSource.h"

namespace sprun {

struct Batch {
  std::vector<Row> rows;
  /// What the rows point into, where the source does not keep it.
  std::vector<std::shared_ptr<const void>> owners;
};

/// With the data, the seed and the packing rules, this fixes every later batch.
struct LoaderPosition {
  int64_t epoch = 0;
  /// The place in the epoch of the window's first record.
  int64_t window = 0;
  /// How many of that window's rows have been taken.
  int64_t row = 0;
};

class Loader {
public:
  explicit Loader(WindowSource &source, LoaderPosition start = {});

  /// Up to `rows` rows. No batch spans two epochs, so an epoch's last may be
  /// short, and after that they are empty.
  Batch next(int64_t rows);
  void startNextEpoch();

  LoaderPosition position() const { return at; }
  const Window &window() const { return current; }
  /// Of the windows that this loader has opened in the current epoch.
  const DataCounts &counts() const { return opened; }

private:
  void open();
  void drawMasks(Batch &batch);

  WindowSource &source;
  LoaderPosition at;
  Window current;
  DataCounts opened;
};

/// Packs a whole epoch, which is the only way to know.
int64_t countRows(WindowSource &source, int64_t epoch);

} // namespace sprun

#endif // SPRUN_DATA_LOADER_H
