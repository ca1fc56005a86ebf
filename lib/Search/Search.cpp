// Branch and bound. The candidate with the highest ceiling goes first, and the
// search ends when none that is left could change the choice.

#include "spcc/Search/Search.h"

#include "Explorer.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "mlir/IR/Threading.h"

#include <numeric>
#include <ranges>
#include <set>

using namespace mlir;

namespace spcc {
namespace {

/// Candidates are explored so many at a time. It is not the number of cores,
/// so that every machine makes the same choice.
constexpr size_t roundSize = 4;

double speedOf(const Trial &trial) { return trial.step.tokensPerSecond; }

bool haveOneMesh(const PipelineOptions &a, const PipelineOptions &b) {
  return a.job.sp == b.job.sp && a.job.tp == b.job.tp;
}

/// A wider group holds fewer weights and sends more tokens. The best is at one
/// end, or where the group would leave its node.
std::set<int64_t, std::greater<>>
listExpertDegrees(const Request &request,
                  const graph::SpecialisePassOptions &job) {
  if (!request.isEpOpen || request.experts == 0)
    return {job.ep};
  int64_t widest = std::gcd(request.experts, job.dp * job.sp);
  int64_t inNode =
      std::max<int64_t>(request.hardware.devicesPerNode / job.tp, 1);
  return {widest, std::gcd(widest, inNode), 1};
}

/// The compiler itself refuses the meshes that do not divide the job.
std::vector<PipelineOptions> listMeshes(const Request &request) {
  std::vector<PipelineOptions> meshes;
  auto add = [&](PipelineOptions mesh) {
    for (int64_t ep : listExpertDegrees(request, mesh.job)) {
      mesh.job.ep = ep;
      meshes.push_back(mesh);
    }
  };
  if (request.devices == 0) {
    add(request.options);
    return meshes;
  }
  auto divisorsOf = [](int64_t number) {
    return std::views::iota(int64_t{1}, number + 1) |
           std::views::filter([=](int64_t part) { return number % part == 0; });
  };
  PipelineOptions options = request.options;
  graph::SpecialisePassOptions &job = options.job;
  for (int64_t ranks : divisorsOf(request.devices)) {
    job.dp = request.devices / ranks;
    if (job.seqLen % ranks != 0 ||
        request.globalBatch % (job.dp * job.microBatch) != 0)
      continue;
    for (int64_t tp : divisorsOf(ranks)) {
      job.tp = tp;
      job.sp = ranks / tp;
      add(options);
    }
  }
  return meshes;
}

class Search {
public:
  Search(ModuleOp graph, const Request &request, size_t wanted)
      : graph(graph), request(request), wanted(wanted),
        explorer(graph, request) {}

  SearchResult run() {
    int64_t heads = 1;
    graph.walk([&](graph::SequenceMixingOpInterface op) {
      heads = std::max(heads, op.getHeadCount());
    });
    // A mesh on which most ranks have no head is a last resort, as offload is.
    std::vector<PipelineOptions> meshes = listMeshes(request);
    auto wide = std::ranges::stable_partition(meshes, [&](const auto &mesh) {
      return mesh.job.sp * mesh.job.tp <= 2 * heads;
    });
    tryMeshes({meshes.begin(), wide.begin()});
    if (trials.empty())
      tryMeshes(wide);
    // The update then waits for the host's link, so this comes last.
    if (trials.empty() && request.isOptimizerOffloadOpen) {
      for (PipelineOptions &mesh : meshes)
        mesh.offloadsOptimizer = true;
      tryMeshes(meshes);
    }
    if (!trials.empty())
      return {listFinalists(), chosen == kept ? std::move(module) : nullptr};
    return {.fallback = findFallback()};
  }

private:
  void tryMeshes(std::span<const PipelineOptions> meshes) {
    for (const PipelineOptions &mesh : meshes)
      start(mesh);
    size_t earlier = misses.size();
    exhaust();
    if (!trials.empty() || !request.isOffloadOpen)
      return;
    for (PipelineOptions mesh : meshes) {
      mesh.recompute.offload = true;
      if (llvm::any_of(llvm::drop_begin(misses, earlier), [&](auto &miss) {
            return haveOneMesh(miss.leanest.options, mesh) &&
                   miss.floor.state < request.budget;
          }))
        start(mesh);
    }
    exhaust();
  }

  void start(const PipelineOptions &mesh) {
    Candidate &candidate = queue.emplace_back(mesh);
    candidate.hasLowerStages =
        request.isZeroOpen && mesh.job.dp * mesh.job.sp > 1;
    if (request.isZeroOpen)
      candidate.options.zero = candidate.hasLowerStages ? 3 : 0;
  }

  void exhaust() {
    while (true) {
      std::vector<Candidate> round = takeRound();
      if (round.empty())
        return;
      std::vector<Outcome> outcomes(round.size());
      parallelFor(graph.getContext(), 0, round.size(), [&](size_t index) {
        outcomes[index] = explorer.explore(round[index], fastest);
      });
      for (auto [candidate, outcome] : llvm::zip_equal(round, outcomes))
        note(candidate, outcome);
    }
  }

  /// Once the choice is settled, other meshes are finished only to be listed.
  std::vector<Candidate> takeRound() {
    std::ranges::stable_sort(queue, std::greater(), &Candidate::ceiling);
    std::vector<Candidate> round;
    auto take = [&](size_t most, auto isWanted) {
      for (auto next = queue.begin(); next != queue.end();) {
        if (round.size() < most && isWanted(*next)) {
          round.push_back(std::move(*next));
          next = queue.erase(next);
        } else {
          ++next;
        }
      }
    };
    take(roundSize, [&](const Candidate &next) { return mayBeChosen(next); });
    if (!round.empty() || trials.empty())
      return round;
    std::vector<Trial> finalists = listFinalists();
    take(wanted - finalists.size(), [&](const Candidate &next) {
      auto hasItsMesh = [&](const auto &other) {
        return haveOneMesh(other.options, next.options);
      };
      return llvm::none_of(finalists, hasItsMesh) &&
             llvm::none_of(round, hasItsMesh);
    });
    return round;
  }

  /// Among near ties the smaller global batch wins, and then the more headroom.
  std::pair<int64_t, int64_t> rankInTie(const PipelineOptions &options,
                                        int64_t bytes) const {
    return {request.countRows(options), bytes};
  }

  bool mayBeChosen(const Candidate &candidate) const {
    if (trials.empty())
      return true;
    const Trial &choice = trials[chosen];
    return candidate.ceiling * nearTie > speedOf(choice) ||
           (candidate.ceiling >= fastest * nearTie &&
            rankInTie(candidate.options, candidate.leastBytes) <
                rankInTie(choice.options, choice.bytes));
  }

  void note(const Candidate &candidate, Outcome &outcome) {
    llvm::append_range(queue, outcome.next);
    if (outcome.miss)
      misses.push_back(*outcome.miss);
    if (outcome.divides)
      lastDividing = candidate.options;
    if (!outcome.fitting)
      return;
    trials.push_back(*outcome.fitting);
    fastest = std::max(fastest, speedOf(trials.back()));
    chosen = std::ranges::min_element(
                 trials, {},
                 [&](const Trial &trial) {
                   return std::pair(speedOf(trial) < fastest * nearTie,
                                    rankInTie(trial.options, trial.bytes));
                 }) -
             trials.begin();
    if (chosen == trials.size() - 1) {
      kept = chosen;
      module = std::move(outcome.module);
    }
  }

  std::vector<Trial> listFinalists() const {
    std::vector<Trial> finalists = {trials[chosen]}, others = trials;
    std::ranges::stable_sort(others, std::greater(), speedOf);
    for (const Trial &trial : others)
      if (finalists.size() < wanted &&
          llvm::none_of(finalists, [&](const Trial &listed) {
            return haveOneMesh(listed.options, trial.options);
          }))
        finalists.push_back(trial);
    return finalists;
  }

  std::optional<PipelineOptions> findFallback() const {
    if (misses.empty())
      return lastDividing;
    return std::ranges::min(misses, {},
                            [](const Miss &miss) { return miss.floor.total(); })
        .leanest.options;
  }

  ModuleOp graph;
  const Request &request;
  size_t wanted;
  Explorer explorer;

  std::vector<Candidate> queue;
  std::vector<Miss> misses;
  std::optional<PipelineOptions> lastDividing;
  /// Those that fit.
  std::vector<Trial> trials;
  double fastest = 0;
  /// Modules are large, so only one trial's is kept.
  size_t chosen = 0, kept = 0;
  OwningOpRef<ModuleOp> module;
};

} // namespace

SearchResult search(ModuleOp graph, const Request &request, size_t meshes) {
  Silence silence(graph.getContext());
  if (request.devices > 0)
    graph.getContext()->enableMultithreading();
  return Search(graph, request, meshes).run();
}

} // namespace spcc
