// One step of the search: it compiles a candidate as far as is needed, and says
// which candidates follow from it.

#ifndef SPCC_LIB_SEARCH_EXPLORER_H
#define SPCC_LIB_SEARCH_EXPLORER_H

#include "Bounds.h"
#include "Ladder.h"

#include <cmath>

namespace spcc {

/// A prediction that is this share of another, or more, ties with it.
constexpr double nearTie = 0.996;

/// Options to try, which stand also for all that follows from them.
struct Candidate {
  PipelineOptions options;
  /// None of those has more tokens per second, or is expected to need less.
  double ceiling = INFINITY;
  int64_t leastBytes = 0;
  /// Whether the lower stages of ZeRO are still to branch off.
  bool hasLowerStages = false;
  /// Set once the options are known to fit, and only overlap is left to try.
  std::optional<Trial> withoutOverlap;
};

/// A candidate that is too large however much it recomputes.
struct Miss {
  Candidate leanest;
  MemoryFloor floor;
};

struct Outcome {
  std::optional<Trial> fitting;
  /// That trial's module, or null.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<Candidate> next;
  std::optional<Miss> miss;
  /// Whether the mesh divides the job, even if a later stage fails.
  bool divides = false;
};

class Explorer {
public:
  Explorer(mlir::ModuleOp graph, const Request &request)
      : graph(graph), request(request), ladder(graph, request) {}

  /// Several threads may call this at once. `fastest` is the most tokens per
  /// second of any trial so far.
  Outcome explore(Candidate candidate, double fastest) const;

private:
  Outcome compile(Candidate candidate) const;
  void branchIntoStages(Candidate &candidate, double ceiling,
                        Outcome &outcome) const;
  void accept(Candidate candidate, Trial trial,
              mlir::OwningOpRef<mlir::ModuleOp> module, Outcome &outcome) const;
  void descend(Candidate candidate, int64_t bytes, const MemoryFloor &floor,
               Outcome &outcome) const;

  mlir::ModuleOp graph;
  const Request &request;
  Ladder ladder;
};

} // namespace spcc

#endif // SPCC_LIB_SEARCH_EXPLORER_H
