#include "world/World.h"

#include "support/Module.h"
#include "support/StopRequest.h"
#include "support/Text.h"

#include <algorithm>
#include <cstdlib>

namespace sprun {
namespace {

class SingleProcess final : public World {
public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void exchange(std::span<const Outgoing>, std::span<const Incoming>,
                std::string_view) override {}
  std::vector<std::string> allGather(const std::string &own,
                                     std::string_view) override {
    return {own};
  }
  void abort(ExitStatus) override {}
};

} // namespace

int64_t countSlurmTasks() {
  const char *text = std::getenv("SLURM_STEP_NUM_TASKS");
  return text ? parseInteger(text).value_or(0) : 0;
}

bool isLaunchedRank() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMIX_RANK") ||
         std::getenv("PMI_RANK") || countSlurmTasks() > 1;
}

std::unique_ptr<World> makeLoneWorld() {
  return std::make_unique<SingleProcess>();
}

std::unique_ptr<World> joinWorld(double timeout) {
  if (!isLaunchedRank())
    return makeLoneWorld();
  auto *join = reinterpret_cast<World *(*)(const JoinOptions &)>(
      loadModuleSymbol("mpi", "sprunJoinMpi"));
  return std::unique_ptr<World>(join({timeout, isStopRequested}));
}

void togetherPromptly(World &world, std::string_view purpose,
                      const std::function<void()> &work) {
  // The exit status as one byte, then the message.
  std::string outcome;
  try {
    work();
  } catch (const std::exception &exception) {
    Error error = toError(exception);
    outcome = static_cast<char>(error.status()) + std::string(error.what());
  }
  std::vector<std::string> outcomes = world.allGather(outcome, purpose);
  for (size_t rank = 0; rank < outcomes.size(); ++rank)
    if (const std::string &failed = outcomes[rank]; !failed.empty())
      throw SharedError(
          static_cast<ExitStatus>(failed[0]),
          (rank ? world.nameOf(static_cast<int>(rank)) + ": " : "") +
              failed.substr(1));
}

void together(World &world, std::string_view purpose,
              const std::function<void()> &work) {
  togetherPromptly(world, purpose, [&] {
    Working working(world);
    work();
  });
}

bool anyRank(World &world, bool own, std::string_view purpose) {
  return std::ranges::count(world.allGather(own ? "1" : "0", purpose), "1") > 0;
}

int64_t broadcastNumber(World &world, int64_t number,
                        std::string_view purpose) {
  broadcastBytes(world, std::as_writable_bytes(std::span(&number, 1)), purpose);
  return number;
}

void broadcastBytes(World &world, std::span<std::byte> bytes,
                    std::string_view purpose) {
  // A binomial tree: the ranks that have the bytes double in each round.
  for (int holders = 1; holders < world.size(); holders *= 2) {
    int rank = world.rank();
    if (rank < holders && rank + holders < world.size())
      world.exchange({{Outgoing{rank + holders, bytes}}}, {}, purpose);
    else if (rank >= holders && rank < 2 * holders)
      world.exchange({}, {{Incoming{rank - holders, bytes}}}, purpose);
  }
}

} // namespace sprun
