// The ways to save activations' memory that --recompute auto tries, from the
// fastest to the leanest: none, cheap, by layer with all attention kept, the
// same with tiled MLPs, less and less attention kept, and small tiles.

#ifndef SPCC_LIB_SEARCH_LADDER_H
#define SPCC_LIB_SEARCH_LADDER_H

#include "spcc/Search/Search.h"

namespace spcc {

class Ladder {
public:
  Ladder(mlir::ModuleOp graph, const Request &request);

  /// The next options that could save `excess` bytes, if there are any.
  /// `attention` is the most that one layer's kept attention takes.
  std::optional<PipelineOptions>
  descend(PipelineOptions options, int64_t excess, int64_t attention) const;

  /// The fastest options that recompute the same kind of thing.
  PipelineOptions restart(PipelineOptions options) const;
  /// For the report on a job that cannot fit. A long row keeps its usual tile,
  /// since a small one would make a very large plan for nothing.
  PipelineOptions skipToBottom(PipelineOptions options) const;

private:
  /// Returns false if the user chose the tile, or it would save nothing.
  bool shrinkTile(PipelineOptions &options, int64_t tokens) const;

  const Request &request;
  int64_t layers = 0, routedLayers = 0;
};

} // namespace spcc

#endif // SPCC_LIB_SEARCH_LADDER_H
