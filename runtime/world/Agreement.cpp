#include "world/Agreement.h"

#include "support/Text.h"

#include <fmt/ranges.h>

#include <cstdlib>

namespace sprun {
namespace {

constexpr std::string_view purpose = "the comparison of the ranks";

bool isFirstSlurmTask() {
  const char *text = std::getenv("SLURM_PROCID");
  return !text || parseInteger(text).value_or(0) == 0;
}

/// Under mpirun, a step's tasks are its daemons and not the ranks.
bool hasOtherCountThanSlurm(const World &world) {
  int64_t tasks = countSlurmTasks();
  return !std::getenv("OMPI_COMM_WORLD_SIZE") && tasks > 1 &&
         tasks != world.size();
}

} // namespace

void checkSame(World &world, std::string_view what, const std::string &value) {
  std::vector<std::string> values = world.allGather(value, purpose);
  for (int rank = 1; rank < world.size(); ++rank)
    if (values[rank] != values[0])
      throw SharedError(badInput("{} has {} than {}. Give every rank the same.",
                                 world.nameOf(rank), what, world.nameOf(0)));
}

void checkSameSettings(World &world, std::span<const std::string> settings) {
  std::vector<std::string> texts =
      world.allGather(fmt::to_string(fmt::join(settings, "\n")), purpose);
  std::vector<std::string_view> wanted = split(texts[0], '\n');
  for (int rank = 1; rank < world.size(); ++rank) {
    std::vector<std::string_view> lines = split(texts[rank], '\n');
    if (auto [line, first] = std::ranges::mismatch(lines, wanted);
        line != lines.end() && first != wanted.end())
      throw SharedError(
          badInput("{} has {}, and {} has {}. Give every rank the same.",
                   world.nameOf(rank), *line, world.nameOf(0), *first));
  }
}

void checkSlurmTasks(const World &world) {
  if (hasOtherCountThanSlurm(world))
    throw SharedError(badInput(
        "Slurm started {} tasks, but MPI sees {}. Use srun --mpi=pmix, or "
        "mpirun.",
        countSlurmTasks(), world.size()));
}

bool speaksForJob(const World &world) {
  return hasOtherCountThanSlurm(world) ? isFirstSlurmTask() : world.isRoot();
}

} // namespace sprun
